// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/bpf_options.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/probe/bpf_probes.hpp"

namespace nee {
namespace {

bool has_event(const RunOptions &run, const std::string &name)
{
	return std::any_of(run.events.begin(), run.events.end(), [&](const EventSpec &event) {
		return contains("," + event.text + ",", "," + name + ",");
	});
}

// A tracepoint, unlike a probe, cannot say how many hits a program dropped, so warn beforehand.
void warn_of_shared_tracepoint(const RunOptions &run, const BpfProgram &program)
{
	std::string_view section = program.section;
	if (!consume(section, "tp/") && !consume(section, "tracepoint/"))
		return;
	std::string name(section);
	std::replace(name.begin(), name.end(), '/', ':');
	if (has_event(run, name))
		print_warning(format("%s: hits for which %s returns 0 are dropped", name.c_str(),
				     program.name.c_str()));
}

} // namespace

std::vector<Option> BpfOptions::options()
{
	return {
		{0, "bpf", "object", "load and attach a BPF object, and print its maps at the end",
		 [this](const char *path) {
			 paths_.emplace_back(path);
			 return Status();
		 }},
		text_option(0, "interface", "name", "where the XDP and tc programs of --bpf go",
			    settings_.interface),
		text_option(0, "cgroup", "path",
			    "where its cgroup and sockops programs go (the target's)",
			    settings_.cgroup),
	};
}

Status BpfOptions::load(RunOptions &run, bool reads_buffers)
{
	if (paths_.empty() && !(settings_.interface + settings_.cgroup).empty())
		return fail("--%s needs --bpf", settings_.cgroup.empty() ? "interface" : "cgroup");
	if (paths_.empty())
		return {};

	settings_.verbose = run.target.verbose;
	settings_.reads_buffers = reads_buffers;
	settings_.usdt_by_libbpf = run.target.system_wide;
	// A launched command starts in the tool's own cgroup.
	settings_.cgroup_member = run.target.pid;
	if (run.target.system_wide && settings_.cgroup.empty())
		settings_.cgroup = "/";
	for (const std::string &path : paths_) {
		auto object =
			std::make_shared<BpfObject>(NEE_TRY(BpfObject::open(path, settings_)));
		NEE_CHECK(object->load());
		for (const BpfProgram &program : object->programs())
			warn_of_shared_tracepoint(run, program);
		run.target.bpf.push_back(std::move(object));
	}

	const std::vector<EventSpec> probes = NEE_TRY(probes_of_programs(run.target));
	if (run.target.system_wide && !probes.empty())
		return fail(
			"--bpf: a program on %s needs a process; use -p or a command without -a",
			probes.front().text.c_str());
	return {};
}

Status default_to_program_probes(RunOptions &run)
{
	if (run.events.empty())
		run.events = NEE_TRY(probes_of_programs(run.target));
	return {};
}

} // namespace nee
