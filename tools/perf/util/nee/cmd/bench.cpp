// SPDX-License-Identifier: GPL-2.0
/*
 * perf nee bench. A hook is a BPF object, a pair of commands, or whatever has changed since a
 * saved baseline. Each is first shown to fire on the workload, by the kernel's counts of BPF
 * runs, and is then timed.
 */
#include "nee/cmd/bench.hpp"

#include <algorithm>
#include <set>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/bpf/object.hpp"
#include "nee/cmd/commands.hpp"
#include "nee/hookcost/loopback_workloads.hpp"
#include "nee/target/command.hpp"

namespace nee {
namespace {

// How many times the rounds may be repeated to settle --max-overhead.
constexpr uint64_t MAX_REPEATS = 5;
constexpr uint16_t DISCARD_PORT = 9;

// Ids and names.
using Programs = std::set<std::pair<uint32_t, std::string>>;

// Attaches an object's programs, except those for XDP, which have a workload of their own.
class ObjectHook : public BenchHook {
public:
	explicit ObjectHook(const BpfObject &object) : object_(object) {}

	Status attach() override
	{
		links_ = NEE_TRY(object_.attach(false));
		return {};
	}

	Status detach() override
	{
		links_ = {};
		return {};
	}

private:
	const BpfObject &object_;
	BpfLinks links_;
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

// The workloads that may fire one of its programs.
std::vector<std::string> workloads_for(const BpfObject &object)
{
	const std::vector<BpfProgram> &programs = object.programs();
	if (std::any_of(programs.begin(), programs.end(), [](const BpfProgram &program) {
		    return program.is_tc() || program.hook == BpfProgram::Hook::Cgroup;
	    }))
		return {"openat", "getppid", "read", "connect", "send"};
	return {"openat", "getppid", "read"};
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
		if (name == "connect")
			return connect_workload();
		if (name == "send")
			return send_workload();
		if (name == "xdp")
			return std::unique_ptr<Workload>(NEE_TRY(make_packet_workload()));
		return fail(
			"there is no workload '%s'; use openat, getppid, read, connect, send or xdp",
			name.c_str());
	}

	// Those of all loaded programs that the workload runs. If the kernel will not list them,
	// nothing is checked from then on.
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

	Status measure(Workload &workload, BenchHook &hook, const BenchRow &row, const char *label)
	{
		return output_.add(row, label,
				   NEE_TRY(time_hook(options_, bench_, workload, hook)));
	}

	// Without a workload, it takes each that fires the object.
	Status with_object()
	{
		BpfSettings settings;
		settings.interface = "lo";
		settings.verbose = options_.verbose;
		BpfObject object = NEE_TRY(BpfObject::open(options_.object, settings));
		NEE_CHECK(object.load());

		const std::string &named = options_.workload;
		const BpfProgram *xdp = xdp_program_of(object);
		if (named == "xdp" && !xdp)
			return fail("%s has no XDP program", options_.object.c_str());
		if (xdp && (named.empty() || named == "xdp"))
			return with_xdp_program(*xdp);
		if (std::any_of(object.programs().begin(), object.programs().end(),
				std::mem_fn(&BpfProgram::is_tc)))
			NEE_CHECK(enter_private_network());

		const auto names = named.empty() ? workloads_for(object) : std::vector{named};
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
				    named.empty() ? "any workload" : named.c_str());
		return {};
	}

	// Each call runs the program directly, so there is no need to check that it fires.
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

		return output_.add(
			row_for(*workload, "changes since " + options_.baseline, programs),
			"present",
			{std::move(saved.rounds), NEE_TRY(bench_.repeat(*workload)), false});
	}

	const BenchOptions &options_;
	Bench &bench_;
	BenchOutput &output_;
	bool checking_;
};

} // namespace

Result<Timings> time_hook(const BenchOptions &options, Bench &bench, Workload &workload,
			  BenchHook &hook)
{
	const uint64_t repeats = std::min({MAX_REPEATS, MAX_ROUNDS / options.method.rounds,
					   Method::MAX_CALLS / options.method.calls});
	Timings timings{};
	for (uint64_t done = 0; done < repeats; done++) {
		NEE_CHECK(bench.alternate(workload, hook, timings));
		if (!options.limit)
			break;
		const Overhead so_far = Overhead::of(timings);
		if (so_far.settles(options.limit->ns_for(so_far)))
			break;
	}
	return timings;
}

Result<int> cmd_bench(int argc, const char **argv)
{
	const BenchOptions options = NEE_TRY(parse_bench_options(argc, argv));
	const std::unique_ptr<Bench> bench = NEE_TRY(Bench::open(options.method));
	BenchOutput output = NEE_TRY(BenchOutput::open(options, *bench));

	NEE_CHECK(options.hooks ? bench_hook_kinds(options, *bench, output)
				: Comparison(options, *bench, output).run());
	return output.finish();
}

} // namespace nee
