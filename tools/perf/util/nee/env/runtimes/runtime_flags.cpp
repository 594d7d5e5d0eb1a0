// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/runtime_flags.hpp"

#include <algorithm>

#include "nee/base/text.hpp"

namespace nee {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr const char *NODE = "node names its code only if started with --perf-basic-prof";
constexpr const char *PYTHON = "Python 3.12 and later name their functions only with -X perf";
constexpr const char *LUAJIT =
	"LuaJIT names its traces only if built with -DLUAJIT_USE_PERFTOOLS, or run with the -jperfmap module from the examples";

constexpr struct {
	std::string_view file;
	const char *advice;
} PUBLISHING[] = {
	{"node", NODE},
	{"nodejs", NODE},
	{"libnode", NODE},
	{"python3", PYTHON},
	{"libpython3", PYTHON},
	{"luajit", LUAJIT},
	{"libluajit", LUAJIT},
	{"libjvm", "this JVM names its code only when you run jcmd PID Compiler.perfmap"},
	{"wasmtime", "wasmtime names its code only with --profile=perfmap"},
	{"libcoreclr", ".NET names its code only with DOTNET_PerfMapEnabled=3"},
};

// The file's name may go on with a version or an extension.
bool maps_file(const Process &process, std::string_view file)
{
	const std::vector<Mapping> &mappings = process.mappings();
	return std::any_of(mappings.begin(), mappings.end(), [&](const Mapping &mapping) {
		std::string_view name = base_name(mapping.path);
		return mapping.executable && consume(name, file) &&
		       (name.empty() || contains(".- ", name.substr(0, 1)));
	});
}

bool is_node(const Process &process)
{
	return std::any_of(std::begin(PUBLISHING), std::end(PUBLISHING), [&](const auto &runtime) {
		return runtime.advice == NODE && maps_file(process, runtime.file);
	});
}

// In its arguments or its environment. V8 takes an underscore for a dash.
bool has_any_flag(const Process &process, Words flags)
{
	for (const char *entry : {"cmdline", "environ"}) {
		Result<std::string> text =
			read_file(format("/proc/%d/%s", process.live_thread(), entry));
		if (!text)
			continue;
		std::replace(text->begin(), text->end(), '_', '-');
		if (std::any_of(flags.begin(), flags.end(),
				[&](std::string_view flag) { return contains(*text, flag); }))
			return true;
	}
	return false;
}

std::vector<std::string> for_node(const Process &process, const CodeUnit &function, bool late)
{
	std::vector<std::string> lines;
	const bool wasm =
		ends_with(function.name, "-turbofan") || ends_with(function.name, "-liftoff");

	if (late && function.source->kind == std::string_view("jitdump"))
		lines.emplace_back(
			"node buffers its jitdump; pass --perf-basic-prof, with which it waits for its probes");
	else if (late && wasm)
		lines.emplace_back(
			"V8 uses WebAssembly's second tier before it lists it; for an exact count pass node --no-liftoff");
	if (wasm || starts_with(function.name, "Builtin:"))
		return lines;
	// Both of its own ways to publish turn compaction off.
	if (!has_any_flag(process, {"--perf-basic-prof", "--perf-prof", "--no-compact"}))
		lines.emplace_back(
			"V8 may move this code, and a breakpoint that it copies raises SIGTRAP; pass node --no-compact-code-space");
	if (!has_any_flag(process, {"--no-turbo-inlining", "--no-opt", "--no-turbofan"}))
		lines.emplace_back(
			"calls that V8 interprets or inlines are not counted; to count them pass node --always-sparkplug --no-turbo-inlining");
	return lines;
}

} // namespace

std::vector<std::string> how_to_probe(const Process &process, const CodeUnit &function, bool late)
{
	if (is_node(process))
		return for_node(process, function, late);
	if (maps_file(process, "libjvm") && !has_any_flag(process, {"dontinline", "-XX:-Inline"}))
		return {"calls that HotSpot interprets or inlines are not counted; to count them pass java -Xcomp -XX:CompileCommand=dontinline,CLASS::METHOD"};
	return {};
}

} // namespace nee
