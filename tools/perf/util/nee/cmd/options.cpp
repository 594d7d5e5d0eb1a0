// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/options.hpp"

#include <algorithm>
#include <cinttypes>

#include "nee/backend/router.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/options.h"
#include "nee/cmd/bpf_options.hpp"
#include "nee/probe/scope.hpp"

namespace nee {
namespace {

struct Binding {
	const Option *option;
	Status *first_failure;
};

void apply_option(void *context, const char *value)
{
	const Binding &binding = *static_cast<Binding *>(context);
	if (*binding.first_failure)
		*binding.first_failure = binding.option->apply(value);
}

// Collects -e, and the options that qualify the events of the -e before them.
class EventOptions {
public:
	explicit EventOptions(std::vector<EventSpec> &events) : events_(events) {}

	std::vector<Option> options()
	{
		return {
			{'e', "event", "event",
			 "elwfp:NAME[@IMAGE][+OFFSET][%return], elwfp:0xADDR, usdt:PROVIDER:NAME or one of perf's events",
			 [this](const char *text) { return add_events(text); }},
			{0, "filter", "expr",
			 "keep only the hits of the preceding -e for which this holds",
			 [this](const char *text) { return add_filter(text); }},
			{0, "fetch", "args", "read these at each hit of the preceding -e",
			 [this](const char *text) { return add_fetch(text); }},
		};
	}

private:
	Status add_events(const char *text)
	{
		latest_ = events_.size();
		for (EventSpec &event : NEE_TRY(parse_event_list(text)))
			events_.push_back(std::move(event));
		return {};
	}

	Status add_filter(const std::string &text)
	{
		if (events_.empty())
			return fail("--filter must follow the -e that it is for");
		for (size_t index = latest_; index < events_.size(); index++) {
			EventSpec &event = events_[index];
			if (event.enclave)
				return fail("%s takes no --filter", event.text.c_str());
			if (event.probe)
				NEE_CHECK(filter_needs_names(text));
			event.filter = event.filter.empty()
					       ? text
					       : "(" + event.filter + ") && (" + text + ")";
		}
		return {};
	}

	Status add_fetch(const std::string &text)
	{
		if (events_.empty())
			return fail("--fetch must follow the -e that it is for");
		for (size_t index = latest_; index < events_.size(); index++) {
			EventSpec &event = events_[index];
			if (!event.probe)
				return fail("%s is not a probe, and takes no --fetch",
					    event.text.c_str());
			event.fetch += (event.fetch.empty() ? "" : ",") + text;
			NEE_CHECK(compile_fetch(event.fetch, nullptr));
		}
		return {};
	}

	std::vector<EventSpec> &events_;
	size_t latest_ = 0;
};

// "a|b|c", or with other separators "a, b or c".
std::string backend_list(const char *separator, const char *last_separator)
{
	const std::vector<std::string> names = backend_names();
	std::string list = names.front();
	for (size_t index = 1; index < names.size(); index++)
		list += (index + 1 < names.size() ? separator : last_separator) + names[index];
	return list;
}

Status choose_backend(const char *text, Target &target)
{
	const std::vector<std::string> names = backend_names();
	target.backend = lower_case(trim(text));
	if (std::find(names.begin(), names.end(), target.backend) == names.end())
		return fail("--backend takes %s, not '%s'", backend_list(", ", " or ").c_str(),
			    text);
	return {};
}

Status check_run(const RunOptions &run)
{
	const Target &target = run.target;
	if (target.pid && target.system_wide)
		return fail("-p and -a cannot be used together");
	if (target.launched() && target.command.empty())
		return fail("there is nothing to measure; give -- COMMAND, -p PID or -a");
	if (!target.system_wide)
		return {};
	if (!target.images.empty())
		return fail("--image needs a process, and cannot be used with -a");
	for (const EventSpec &event : run.events) {
		if (event.enclave)
			return fail("%s needs a process; use -p or a command without -a",
				    event.text.c_str());
		if (event.probe)
			return fail("%s: a probe needs a process; use -p or a command without -a",
				    event.text.c_str());
	}
	return {};
}

} // namespace

Option flag_option(char short_name, const char *long_name, const char *help, bool &flag)
{
	return {short_name, long_name, nullptr, help, [&flag](const char *) {
			flag = true;
			return Status();
		}};
}

Option text_option(char short_name, const char *long_name, const char *value_name, const char *help,
		   std::string &text)
{
	return {short_name, long_name, value_name, help, [&text, long_name](const char *value) {
			text = value;
			return text.empty() ? fail("--%s cannot be empty", long_name) : Status();
		}};
}

Option number_option(char short_name, const char *long_name, const char *value_name,
		     const char *help, uint64_t &number, uint64_t least, uint64_t most)
{
	return {short_name, long_name, value_name, help, [=, &number](const char *value) -> Status {
			const auto parsed = parse_number(trim(value));
			if (!parsed || *parsed < least || *parsed > most)
				return fail("--%s takes a whole number from %" PRIu64 " to %" PRIu64
					    ", not '%s'",
					    long_name, least, most, value);
			number = *parsed;
			return {};
		}};
}

std::vector<Option> process_options(Target &target)
{
	const auto set_pid = [&target](const char *value) -> Status {
		const auto pid = parse_number(trim(value));
		if (!pid || !*pid || *pid > INT32_MAX || target.pid)
			return fail("-p takes one process id, not '%s'", value);
		target.pid = *pid;
		return {};
	};
	const auto add_image = [&target](const char *value) -> Status {
		target.images.push_back(NEE_TRY(parse_image_spec(value)));
		return {};
	};
	return {
		{'p', "pid", "pid", "a running process, with all its threads", set_pid},
		{0, "image", "file[@addr]", "an ELF file that the program loads by itself",
		 add_image},
	};
}

Result<std::vector<std::string>> parse_options(int argc, const char **argv, Usage forms,
					       const std::vector<Option> &options,
					       bool command_follows)
{
	Status status{};
	std::vector<Binding> bindings;
	std::vector<nee_option> table;
	bindings.reserve(options.size());
	for (const Option &option : options) {
		bindings.push_back({&option, &status});
		table.push_back({option.short_name, option.long_name, option.value_name,
				 option.help, apply_option, &bindings.back()});
	}
	forms.push_back(nullptr);
	argc = nee_parse_options(argc, argv, forms.data(), table.data(), table.size(),
				 command_follows);
	if (argc < 0)
		return fail("out of memory");

	NEE_CHECK(status);
	return std::vector<std::string>(argv, argv + argc);
}

Result<RunOptions> parse_run_options(int argc, const char **argv, Usage forms,
				     std::vector<Option> own, bool reads_buffers)
{
	RunOptions run;
	Target &target = run.target;
	EventOptions events(run.events);
	BpfOptions bpf;
	bool no_inherit = false, no_runtime_flags = false;
	for (const std::vector<Option> &shared :
	     {events.options(), process_options(target), bpf.options()})
		own.insert(own.end(), shared.begin(), shared.end());
	own.push_back(flag_option('a', "all-cpus", "the whole system, for perf's own events",
				  target.system_wide));
	own.push_back(flag_option('i', "no-inherit", "do not follow child processes", no_inherit));
	own.push_back(flag_option(0, "no-runtime-flags",
				  "leave a launched runtime's flags and environment alone",
				  no_runtime_flags));
	own.push_back(flag_option(0, "wait",
				  "with -p, wait for names and images that are not there yet",
				  target.wait));
	own.push_back(flag_option('v', "verbose",
				  "say what each probe matched, and show BPF's whole log",
				  target.verbose));
	const std::string backends = backend_list("|", "|");
	own.push_back({0, "backend", backends.c_str(), "arm every probe in this one way",
		       [&target](const char *text) { return choose_backend(text, target); }});

	target.command = NEE_TRY(parse_options(argc, argv, std::move(forms), own, true));
	target.inherit = !no_inherit;
	target.runtime_flags = !no_runtime_flags;
	NEE_CHECK(check_run(run));
	NEE_CHECK(bpf.load(run, reads_buffers));
	return run;
}

} // namespace nee
