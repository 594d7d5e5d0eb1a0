// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/bench.hpp"

#include <algorithm>
#include <set>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/bpf/object.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/target/command.hpp"

namespace nee {
namespace {

constexpr const char *SYSTEM_CALLS[] = {"openat", "getppid", "read"};
constexpr uint16_t DISCARD_PORT = 9;

// Ids and names.
using Programs = std::set<std::pair<uint32_t, std::string>>;

// All but its XDP programs, which no system call would reach.
class ObjectHook : public BenchHook {
public:
	explicit ObjectHook(const BpfObject &object) : object_(object) {}

	Status attach() override
	{
		for (const BpfProgram &program : object_.programs()) {
			if (program.hook == BpfProgram::Hook::Kernel)
				links_.push_back(NEE_TRY(object_.attach(program)));
		}
		return {};
	}

	Status detach() override
	{
		links_.clear();
		return {};
	}

private:
	const BpfObject &object_;
	std::vector<BpfLinks> links_;
};

class PacketHook : public BenchHook {
public:
	PacketHook(PacketWorkload &workload, int program) : workload_(workload), program_(program)
	{
	}

	Status attach() override { return use(program_); }
	Status detach() override { return use(-1); }

private:
	Status use(int program)
	{
		workload_.use(program);
		return {};
	}

	PacketWorkload &workload_;
	int program_;
};

class CommandHook : public BenchHook {
public:
	explicit CommandHook(const BenchOptions &options) : options_(options) {}

	Status attach() override { return run("--attach", options_.attach_command); }
	Status detach() override { return run("--detach", options_.detach_command); }

private:
	static Status run(const char *option, const std::string &text)
	{
		// Standard output is for the results.
		const auto command = NEE_TRY(Command::fork({"/bin/sh", "-c", "exec >&2; " + text}));
		command->start();
		NEE_CHECK(command->exec_result());
		command->reap();
		if (command->exit_status())
			return fail("the command of %s exited with %d", option,
				    command->exit_status());
		return {};
	}

	const BenchOptions &options_;
};

Result<std::string> read_packet(const std::string &path)
{
	// More than any frame, so that a longer file is refused and not cut.
	std::string packet(PAGE_BYTES, 0);
	const ssize_t size = read(NEE_TRY(open_regular(path)).get(), packet.data(), packet.size());
	if (size < 0)
		return fail_errno("cannot read %s", path.c_str());
	return packet.substr(0, size);
}

const BpfProgram *xdp_program_of(const BpfObject &object)
{
	for (const BpfProgram &program : object.programs()) {
		if (program.hook == BpfProgram::Hook::Xdp)
			return &program;
	}
	return nullptr;
}

class Comparison {
public:
	Comparison(const BenchOptions &options, Bench &bench, BenchOutput &output)
		: options_(options), bench_(bench), output_(output), checking_(!options.no_check)
	{
	}

	Status run()
	{
		if (!options_.object.empty())
			return with_object();
		if (!options_.baseline.empty())
			return with_saved_baseline();
		const auto workload = NEE_TRY(
			make_workload(options_.workload.empty() ? "openat" : options_.workload));
		if (!options_.attach_command.empty())
			return with_commands(*workload);
		BenchHook none;
		return measure(*workload, none, {workload->name(), BenchRow::NO_HOOK}, "none");
	}

private:
	Result<std::unique_ptr<PacketWorkload>> make_packet_workload() const
	{
		if (!options_.packet.empty())
			return PacketWorkload::create(NEE_TRY(read_packet(options_.packet)));
		return PacketWorkload::create(udp_packet(options_.port ?: DISCARD_PORT));
	}

	Result<std::unique_ptr<Workload>> make_workload(const std::string &name) const
	{
		if (name == "openat")
			return openat_workload(options_.file);
		if (name == "getppid")
			return getppid_workload();
		if (name == "read")
			return read_workload();
		if (name == "xdp")
			return std::unique_ptr<Workload>(NEE_TRY(make_packet_workload()));
		return fail("there is no workload '%s'; use openat, getppid, read or xdp",
			    name.c_str());
	}

	// Of all that are loaded. It stops checking if the kernel will not tell.
	Result<Programs> programs_run_by(Workload &workload)
	{
		Programs found;
		if (!checking_)
			return found;
		const Result<std::vector<LoadedProgram>> loaded = loaded_programs();
		if (!loaded) {
			print_warning("it is not known whether the hook fires: " +
				      loaded.error().message);
			checking_ = false;
			return found;
		}
		for (const LoadedProgram *program :
		     NEE_TRY(bench_.programs_run_by(workload, *loaded)))
			found.emplace(program->id, program->name);
		return found;
	}

	Result<Programs> programs_added_by(BenchHook &hook, Workload &workload)
	{
		const Programs always = NEE_TRY(programs_run_by(workload));
		if (!checking_)
			return always;
		NEE_CHECK(hook.attach());
		Result<Programs> added = programs_run_by(workload);
		NEE_CHECK(hook.detach());
		if (!added)
			return added;
		for (const auto &program : always)
			added->erase(program);
		for (const auto &program : NEE_TRY(programs_run_by(workload))) {
			if (added->count(program))
				return fail("%s still fires once it has been detached",
					    program.second.c_str());
		}
		return added;
	}

	BenchRow row_for(const Workload &workload, const std::string &hook,
			 const Programs &programs) const
	{
		BenchRow row = {workload.name(), hook};
		if (checking_)
			row.fired = !programs.empty();
		for (const auto &program : programs)
			row.programs.push_back(program.second);
		return row;
	}

	Status measure(Workload &workload, BenchHook &hook, BenchRow row, const char *label)
	{
		const auto timings = NEE_TRY(bench_.alternate(workload, hook));
		row.compare(timings, true);
		return output_.add(row, label, timings);
	}

	// Without a workload, it takes each that fires the object.
	Status with_object()
	{
		BpfSettings settings;
		settings.verbose = options_.verbose;
		BpfObject object = NEE_TRY(BpfObject::open(options_.object, settings));
		NEE_CHECK(object.load());

		const std::string &named = options_.workload;
		const BpfProgram *xdp = xdp_program_of(object);
		if (named == "xdp" && !xdp)
			return fail("%s has no XDP program", options_.object.c_str());
		if (xdp && (named.empty() || named == "xdp"))
			return with_xdp_program(*xdp);

		std::vector<std::string> names = {named};
		if (named.empty())
			names.assign(std::begin(SYSTEM_CALLS), std::end(SYSTEM_CALLS));
		bool measured = false;
		for (const std::string &name : names) {
			const auto workload = NEE_TRY(make_workload(name));
			ObjectHook hook(object);
			const auto programs = NEE_TRY(programs_added_by(hook, *workload));
			if (checking_ && programs.empty())
				continue;
			NEE_CHECK(measure(*workload, hook,
					  row_for(*workload, options_.object, programs), "bpf"));
			measured = true;
		}
		if (!measured)
			return fail("the hook never fired: no program of %s runs in %s",
				    options_.object.c_str(),
				    named.empty() ? "openat, getppid or read" : named.c_str());
		return {};
	}

	// The kernel's answer to each call is the program's, so there is nothing to check.
	Status with_xdp_program(const BpfProgram &program)
	{
		const auto workload = NEE_TRY(make_packet_workload());
		workload->use(program.fd);
		if (workload->call() < 0)
			return fail_errno("cannot run %s", program.name.c_str());
		workload->use(-1);

		BenchRow row = {workload->name(), options_.object};
		row.fired = true;
		row.programs = {program.name};
		row.verdict = workload->verdict();
		PacketHook hook(*workload, program.fd);
		return measure(*workload, hook, row, "bpf");
	}

	Status check_fired(const Workload &workload, const Programs &programs) const
	{
		if (checking_ && programs.empty())
			return fail("the hook never fired: no %sBPF program runs in %s; "
				    "for another kind of hook, or none, give --no-check",
				    options_.baseline.empty() ? "new " : "",
				    workload.name().c_str());
		return {};
	}

	Status with_commands(Workload &workload)
	{
		CommandHook hook(options_);
		const auto programs = NEE_TRY(programs_added_by(hook, workload));
		NEE_CHECK(check_fired(workload, programs));
		return measure(workload, hook, row_for(workload, options_.attach_command, programs),
			       "command");
	}

	Status with_saved_baseline()
	{
		SavedBaseline saved = NEE_TRY(read_baseline(options_.baseline, options_.workload));
		const auto workload = NEE_TRY(make_workload(saved.workload));
		const auto programs = NEE_TRY(programs_run_by(*workload));
		NEE_CHECK(check_fired(*workload, programs));

		const Timings timings{std::move(saved.rounds), NEE_TRY(bench_.repeat(*workload))};
		BenchRow row = row_for(*workload, "changes since " + options_.baseline, programs);
		row.compare(timings, false);
		return output_.add(row, "present", timings);
	}

	const BenchOptions &options_;
	Bench &bench_;
	BenchOutput &output_;
	bool checking_;
};

} // namespace

Result<int> cmd_bench(int argc, const char **argv)
{
	const BenchOptions options = NEE_TRY(parse_bench_options(argc, argv));
	const std::unique_ptr<Bench> bench = NEE_TRY(Bench::open(options.method));
	BenchOutput output = NEE_TRY(BenchOutput::open(options, *bench));

	NEE_CHECK(options.hooks ? bench_hook_kinds(*bench, options.method, output)
				: Comparison(options, *bench, output).run());
	return output.finish();
}

} // namespace nee
