// SPDX-License-Identifier: GPL-2.0
/*
 * CPython 3.12 and later. With -X perf, each function gets a small trampoline, through
 * which the interpreter is called for every evaluation of its frame. A generator's or
 * a coroutine's frame is evaluated again at each resumption, so the probe looks at
 * who owns the frame: the thread at a call, and the generator after that.
 *
 * -X perf would make a program that recurses deeply fail. So a launched Python gets its
 * trampolines from a library that guards against that; see python_guard.hpp.
 */
#include <algorithm>
#include <cinttypes>
#include <sys/statvfs.h>

#include "nee/arch/x86_64/frame_rules.hpp"
#include "nee/arch/x86_64/payloads/python_guard.hpp"
#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"
#include "nee/image/flow/generated_windows.hpp"

namespace nee {
namespace {

constexpr uint64_t OWNED_BY_THREAD = 0;
constexpr uint64_t FIRST_WITH_TRAMPOLINES = 12; // a minor version

struct FrameLayout {
	explicit FrameLayout(const ProcessCode &code)
	{
		constexpr uint64_t FREE_THREADED = 16; // in _PyRuntime, from 3.13
		const Process &process = code.process();
		for (const CodeRef &image : code.images()) {
			const auto version = address_of(*image, "Py_Version");
			const auto runtime =
				version ? address_of(*image, "_PyRuntime") : std::nullopt;
			if (!runtime)
				continue;
			const uint64_t major_minor = word_at(process, *version) >> 16;
			if (major_minor == 0x30c || major_minor == 0x30d)
				owner = 70;
			else if (major_minor == 0x30e &&
				 !word_at(process, *runtime + FREE_THREADED))
				owner = 74;
		}
	}

	uint64_t owner = 0; // the offset of _PyInterpreterFrame.owner; zero if it is not known
};

bool starts_with_trampolines(const LaunchSettings &settings)
{
	for (const char *option : {"perf", "-Xperf", "perf_jit", "-Xperf_jit"}) {
		if (settings.has_option(option))
			return true;
	}
	return !settings.variable("PYTHONPERFSUPPORT").empty() ||
	       !settings.variable("PYTHON_PERF_JIT_SUPPORT").empty();
}

// The 12 of python3.12 or libpython3.12.so; zero if the name has none.
uint64_t minor_version(std::string_view file)
{
	consume(file, "lib");
	if (!consume(file, "python3."))
		return 0;
	return parse_number(file.substr(0, file.find_first_not_of("0123456789"))).value_or(0);
}

constexpr const char *GUARD_EXTENSION = "python.so";

// The guard runs this. A forked child gets new trampolines only if Python's own evaluator is in
// place. A program that turns trampolines on for itself gets those that are on already, unguarded,
// since 3.13 and 3.14 crash as they exit if trampolines have been turned on twice.
constexpr std::string_view GUARD_SCRIPT = R"python(
import posix, sys

def activate_stack_trampoline(backend, /):
    global programs_own
    if backend != "perf" and (backend != "perf_jit" or sys.version_info < (3, 13)):
        return activate(backend)  # which refuses it
    if not programs_own:
        programs_own = True
        pause()

def deactivate_stack_trampoline():
    global programs_own
    if programs_own:
        programs_own = False
        resume()

programs_own = False
activate = sys.activate_stack_trampoline
if type(activate) is type(pause):
    activate("perf")
    pause()
    resume()
    posix.register_at_fork(before=pause, after_in_parent=resume, after_in_child=resume)
    sys.activate_stack_trampoline = activate_stack_trampoline
    sys.deactivate_stack_trampoline = deactivate_stack_trampoline
)python";

// A static program preloads nothing, and AddressSanitizer ends one that preloads anything else.
bool can_preload(const Launch &launch)
{
	struct statvfs folder;
	return !launch.links("libc").empty() && launch.links("libasan").empty() &&
	       !statvfs(format("/proc/%d/root/tmp", launch.process().pid()).c_str(), &folder) &&
	       !(folder.f_flag & ST_NOEXEC);
}

class Cpython final : public Runtime {
public:
	bool recognises(std::string_view name) const override { return starts_with(name, "py::"); }
	std::vector<std::string_view> files() const override { return {"python3", "libpython3"}; }
	bool follows_c_abi() const override { return false; }

	void prepare(Launch &launch) const override
	{
		const uint64_t own = minor_version(base_name(launch.path()));
		if (std::max(own, minor_version(launch.links("libpython3"))) <
			    FIRST_WITH_TRAMPOLINES ||
		    starts_with_trampolines(launch) || launch.variable("PYTHON_JIT") == "1" ||
		    !can_preload(launch))
			return;
		const Result<std::string> guard = launch.provide_file(
			GUARD_EXTENSION,
			arch::python_guard(launch.provided_path(GUARD_EXTENSION), GUARD_SCRIPT));
		if (!guard)
			return;
		const std::string others(launch.variable("LD_PRELOAD"));
		launch.set_variable("LD_PRELOAD", others.empty() ? *guard : others + ":" + *guard);
		launch.note_effect("calls go through trampolines, and are slower");
		launch.leaves(PERF_MAP_PATH);
	}

	void review(const Process &, CodeUnit &function, ListingHistory &) const override
	{
		function.callable &= function.name != arch::PYTHON_TOO_DEEP;
	}

	std::string why_calls_go_unseen(const CodeUnit &listed) const override
	{
		return listed.name == arch::PYTHON_TOO_DEEP
			       ? "Python ran without trampolines while its calls were nested too deeply for them"
			       : "";
	}

	std::string how_to_publish(const ProcessCode &code) const override
	{
		uint64_t minor = 0;
		for (const Mapping &mapping : code.process().mappings())
			minor = std::max(minor, minor_version(base_name(mapping.path)));
		if (minor && minor < FIRST_WITH_TRAMPOLINES)
			return format("Python 3.%" PRIu64
				      " cannot name its functions; 3.12 and later can",
				      minor);
		return "Python names its functions only if started with -X perf, or after sys.activate_stack_trampoline(\"perf\")";
	}

	Caveats caveats(const ProcessCode &code, const CodeUnit &function, bool) const override
	{
		Caveats caveats{};
		if (function.source->kind == std::string_view("jitdump"))
			caveats.push_back(
				{"Python buffers its jitdump",
				 "for an exact count pass python -X perf, not -X perf_jit"});
		if (function.held && !starts_with_trampolines(code.cached<LaunchSettings>()) &&
		    !maps_provided_file(code.process(), GUARD_EXTENSION))
			caveats.push_back({"Python ran without trampolines at first",
					   "for an exact count pass python -X perf"});
		if (!code.cached<FrameLayout>().owner)
			caveats.push_back(
				{"in this Python, a generator's resumptions count too", {}});
		return caveats;
	}

	Result<CallEntry> entry(const ProcessCode &code, const CodeUnit &function) const override
	{
		CallEntry entry{function.start};
		if (const uint64_t owner = code.cached<FrameLayout>().owner)
			entry.condition = {{LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[1]},
					   {LWFP_OP_CONST, 0, owner},
					   {LWFP_OP_ADD, 0, 0},
					   {LWFP_OP_LOAD, 0, 1},
					   {LWFP_OP_CONST, 0, OWNED_BY_THREAD},
					   {LWFP_OP_EQ, 0, 0}};
		return entry;
	}

	std::string eh_frame_for(std::string_view code) const override
	{
		return arch::trampoline_eh_frame(code);
	}

	// Each Python call takes several C frames, which have no frame pointers.
	uint32_t stack_bytes() const override { return 32 << 10; }

	bool may_be_started_by(std::string_view path, std::string_view head) const override
	{
		return minor_version(base_name(path)) >= FIRST_WITH_TRAMPOLINES ||
		       is_script_for(head, "python");
	}

	// From "py::Cart.total:/srv/shop.py".
	Names plain_names(std::string_view name) const override
	{
		const FunctionLabel function = label(name);
		const std::string own = function.name.substr(function.name.rfind('.') + 1);
		const std::string file = "@" + std::string(base_name(function.file));
		return {function.name + "@" + function.file, function.name + file, own + file,
			function.name, own};
	}

	// The generated code is only a trampoline into the interpreter.
	FunctionLabel label(std::string_view name) const override
	{
		consume(name, "py::");
		FunctionLabel label{std::string(name.substr(0, name.find(':')))};
		label.file = name.substr(std::min(label.name.size() + 1, name.size()));
		label.interpreted = true;
		return label;
	}

	// A trampoline is never patched. The next starts on a boundary, unless it follows at once.
	std::shared_ptr<const WindowFinder> windows(const ProcessCode &code,
						    const CodeUnit &function,
						    const std::vector<uint64_t> &) const override
	{
		constexpr uint64_t ALIGNMENT = 16;
		GeneratedFunction trampoline = generated_function(code, function);
		trampoline.rules.moves_calls = true;
		const std::string gap = code.process().read(
			{function.end, function.end + -function.end % ALIGNMENT});
		if (!trampoline.code.empty() && gap.find_first_not_of('\0') == gap.npos) {
			trampoline.code += gap;
			trampoline.spare_bytes = gap.size();
		}
		return windows_in_generated(std::move(trampoline));
	}
};

} // namespace

const Runtime &cpython_runtime()
{
	static const Cpython runtime;
	return runtime;
}

} // namespace nee
