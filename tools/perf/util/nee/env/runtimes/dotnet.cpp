// SPDX-License-Identifier: GPL-2.0
/*
 * .NET's CoreCLR. It has no interpreter, but starts with the code that an assembly
 * was shipped with (ReadyToRun), if any, and its map does not list that code. It lists a
 * method only once every thread can call it, so holding the writer stops no other.
 */
#include <unistd.h>

#include "nee/arch/x86_64/frame_rules.hpp"
#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"
#include "nee/image/flow/generated_windows.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;
constexpr const char *APPLICATION_SETTINGS = ".runtimeconfig.json";

// "Dictionary+Enumerator" for "Dictionary`2+Enumerator[System.Char,System.Int32]".
std::string without_type_arguments(std::string_view generic)
{
	std::string type(generic.substr(0, generic.find('[')));
	for (size_t at; (at = type.find('`')) != NOWHERE;)
		type.erase(at, type.find('+', at) - at);
	return type;
}

// The host is dotnet, or a copy of a small program that is named after the application.
bool is_host(const Launch &launch)
{
	return launch.is({"dotnet"}) ||
	       launch.process().open_file(launch.path() + APPLICATION_SETTINGS);
}

// Each setting has an older name too.
std::string_view setting(const LaunchSettings &settings, const std::string &name)
{
	const std::string_view value = settings.variable("DOTNET_" + name);
	return value.empty() ? settings.variable("COMPlus_" + name) : value;
}

// Returns false if the user has set it.
bool set_default(Launch &launch, const std::string &name, const char *value)
{
	if (!setting(launch, name).empty())
		return false;
	launch.set_variable("DOTNET_" + name, value);
	return true;
}

// Whether more than one thread may run the program's own code.
bool is_threaded(const Process &process)
{
	// The kernel keeps 15 bytes of a name.
	constexpr std::string_view SERVICES =
		".NET SynchManag\n.NET EventPipe\n.NET DebugPipe\n.NET Debugger\n.NET Finalizer\n"
		".NET Tiered Com\n.NET BGC\n.NET Server GC\n.NET SigHandler\n";
	unsigned own = 0;
	for (const pid_t tid : threads_of(process.pid())) {
		const auto name = read_file(format("/proc/%d/task/%d/comm", process.pid(), tid));
		const bool serves =
			name && starts_with(*name, ".NET ") && contains(SERVICES, *name);
		if (!serves && ++own > 1)
			return true;
	}
	return false;
}

class Dotnet final : public Runtime {
public:
	// "instance void [Shop] Shop.Box`1[System.Int32]::Put(!0)[OptimizedTier1]", where
	// the tier can be missing.
	bool recognises(std::string_view name) const override
	{
		const size_t colons = name.find("::");
		return (ends_with(name, "]") || ends_with(name, ")")) && colons != NOWHERE &&
		       name.find(" [") < name.rfind("] ", colons) && name.find("] ") < colons &&
		       name.find('(', colons) != NOWHERE;
	}

	std::vector<std::string_view> files() const override { return {"libcoreclr"}; }
	bool follows_c_abi() const override { return false; }

	void prepare(Launch &launch) const override
	{
		if (!is_host(launch))
			return;
		// 3 is the map, whose writer can be held for a probe; 2 is the jitdump, which alone
		// lists precompiled code; and 1 is both.
		if (set_default(launch, "PerfMapEnabled",
				!launch.probes()	  ? "2"
				: launch.wishes().samples ? "1"
							  : "3")) {
			launch.leaves(PERF_MAP_PATH);
			launch.leaves(JITDUMP_PATH);
			launch.leaves("/tmp/perfinfo-PID.map");
		}
		if (!launch.probes())
			return;
		// Otherwise code is in shared memory, where only a debug register can probe it.
		set_default(launch, "EnableWriteXorExecute", "0");
		set_default(launch, "ReadyToRun", "0");
		// A release build has no switch for inlining alone.
		if (set_default(launch, "JITMinOpts", "1"))
			launch.note_effect("nothing is optimised, which is several times slower");
	}

	std::string how_to_publish(const ProcessCode &) const override
	{
		return ".NET names its code only if started with DOTNET_PerfMapEnabled=1";
	}

	// Such a version takes over a call that is running in a loop.
	void review(const Process &, CodeUnit &function, ListingHistory &) const override
	{
		function.callable = !ends_with(function.name, "OSR]");
	}

	Caveats caveats(const ProcessCode &code, const CodeUnit &function, bool) const override
	{
		constexpr const char *ADVICE =
			"for an exact count set DOTNET_ReadyToRun=0, and DOTNET_JITMinOpts=1, which turns optimisation off";
		const LaunchSettings &settings = code.cached<LaunchSettings>();
		Caveats caveats{};
		if (setting(settings, "JITMinOpts") != "1")
			caveats.push_back({".NET may inline it", ADVICE});
		if (setting(settings, "ReadyToRun") != "0")
			caveats.push_back({".NET may run precompiled code for it", ADVICE});
		if (function.held && is_threaded(code.process()))
			caveats.push_back(
				{"other threads may run it just before .NET lists it", {}});
		return caveats;
	}

	Names plain_names(std::string_view name) const override
	{
		const size_t colons = name.find("::"), start = name.rfind("] ", colons) + 2;
		const std::string type = without_type_arguments(name.substr(start, colons - start));
		const std::string method(
			name.substr(colons + 2, name.find('(', colons) - colons - 2));

		Names names{std::string(name.substr(start, name.rfind(')') + 1 - start))};
		for (const std::string &owner : {type, type.substr(type.rfind('.') + 1)})
			names.insert(names.end(), {owner + "::" + method, owner + "." + method});
		names.push_back(method);
		return names;
	}

	// The runtime unwinds a thread wherever it has stopped it for the collector. It reads the
	// instruction there, and takes a jump out of the method for a tail call, which leaves the
	// return address on top of the stack. That is true only at the first byte.
	std::shared_ptr<const WindowFinder> windows(const ProcessCode &code,
						    const CodeUnit &function,
						    const std::vector<uint64_t> &) const override
	{
		GeneratedFunction found = generated_function(code, function);
		found.unrun = false;
		found.rules.most_skipped = 0;
		Result<JumpWindow> window =
			windows_in_generated(std::move(found))->find(function.start, {});
		if (window && window->relay)
			return no_windows(".NET's unwinder would misread a jump in its padding");
		return given_windows({{function.start, std::move(window)}});
	}

	// Frame pointers alone would leave out the caller of such a version.
	std::string eh_frame_for(std::string_view code) const override
	{
		return arch::takeover_eh_frame(code);
	}

	uint32_t stack_bytes() const override { return 32 << 10; }

	bool may_be_started_by(std::string_view path, std::string_view) const override
	{
		return base_name(path) == "dotnet" ||
		       !access((std::string(path) + APPLICATION_SETTINGS).c_str(), F_OK);
	}

	// With its namespace, and without its signature.
	FunctionLabel label(std::string_view name) const override { return {plain_names(name)[2]}; }
};

} // namespace

const Runtime &dotnet_runtime()
{
	static const Dotnet runtime;
	return runtime;
}

} // namespace nee
