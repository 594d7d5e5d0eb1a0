// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses node's flags. They go on its command line, since NODE_OPTIONS takes few of them, and
 * each only to a V8 that has it, since node stops at one that it does not know.
 *
 * V8 has no flag that keeps a named function from being inlined: --turbo-filter only stops it
 * from being optimised on its own. So a probe turns inlining off for all.
 */
#include "nee/env/runtimes/v8/v8_launch.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"

namespace nee {
namespace {

constexpr uint32_t NEWEST_KNOWN_V8 = 13;
constexpr uint32_t FIRST_V8_WITH_COMPILE_CACHE = 12;

struct ExactFlag {
	const char *name;
	bool on;
	uint32_t first_v8; // the first major version that has it and needs it
};

constexpr ExactFlag EXACT_FLAGS[] = {
	{"always-sparkplug", true, 10},
	{"turbo-inlining", false, 10},
	{"maglev-inlining", false, 12},
	// V8 runs WebAssembly's second tier before it lists it.
	{"liftoff", false, 10},
	{"turbo-inline-js-wasm-calls", false, 12},
	{"wasm-inlining", false, 13},
};

// A program may hand process.execArgv to a Worker, which throws at any flag of V8's. The file
// is loaded again by each Worker, so it has to stay.
constexpr const char *HIDE_FLAGS =
	"// Written by perf nee: takes the flags that it added out of process.execArgv.\n"
	"process.execArgv.splice(0, process.execArgv.indexOf('--require=' + __filename) + 1);\n";

std::string with_underscores(std::string name)
{
	std::replace(name.begin(), name.end(), '-', '_');
	return name;
}

// Zero if it has no V8.
uint32_t v8_major_version(const Launch &launch)
{
	const auto elf = launch.image("libnode");
	for (size_t at = 0; elf && at < elf->symbols().size(); at++) {
		if (const Symbol &symbol = elf->symbols()[at];
		    symbol.name == "_ZN2v88internal7Version6major_E")
			return value_in<uint32_t>(
				       elf->bytes_at(
					       {symbol.address, symbol.address + sizeof(uint32_t)}))
				.value_or(0);
	}
	return 0;
}

// Whether the user has set any of them, either way. One that ends in * stands for all that start
// so.
bool has_set(const Launch &launch, std::initializer_list<std::string> flags)
{
	for (std::string_view option : launch.options({"NODE_OPTIONS"})) {
		if (!consume(option, "--"))
			continue;
		std::string given =
			with_underscores(std::string(option.substr(0, option.find('='))));
		if (starts_with(given, "no"))
			given.erase(0, starts_with(given, "no_") ? 3 : 2);
		for (const std::string &flag : flags) {
			const std::string stem = with_underscores(flag.substr(0, flag.find('*')));
			if (flag.back() == '*' ? starts_with(given, stem) : given == stem)
				return true;
		}
	}
	return false;
}

// Not if it is plainly one of node's own functions.
bool may_be_javascript(const std::string &name)
{
	return !contains(name, "::") && !starts_with(name, "uv_") && !starts_with(name, "napi_") &&
	       !starts_with(name, "Builtins_") && !starts_with(name, "_Z");
}

void publish_names(Launch &launch)
{
	if (!has_set(launch, {"perf-basic-prof", "perf-basic-prof-only-functions"})) {
		launch.add_option("--perf-basic-prof");
		launch.leaves(PERF_MAP_PATH);
		// That opens V8's log too, in the current folder. + means a temporary file.
		if (!has_set(launch, {"log", "log-*", "logfile*", "prof", "prof-*", "ll-prof"})) {
			launch.add_option("--logfile=+");
			launch.add_option("--no-logfile-per-isolate");
		}
	}
	if (launch.wishes().stacks && !has_set(launch, {"interpreted-frames-native-stack"}))
		launch.add_option("--interpreted-frames-native-stack");
}

void make_counts_exact(Launch &launch)
{
	const uint32_t version = v8_major_version(launch);
	const size_t before = launch.changes().settings.size();

	for (const auto &[name, on, first_v8] : EXACT_FLAGS) {
		if (version < first_v8 || has_set(launch, {name}) ||
		    (on && has_set(launch, {"sparkplug", "max-opt"})) ||
		    (version > NEWEST_KNOWN_V8 &&
		     !launch.mentions("libnode", with_underscores(name))))
			continue;
		launch.add_option(std::string(on ? "--" : "--no-") + name);
	}
	if (launch.changes().settings.size() > before)
		launch.note_effect(
			"V8 then inlines no function, so code that makes many small calls runs slower");
	// V8 interprets what it loads from that cache, whatever its flags.
	if (version >= FIRST_V8_WITH_COMPILE_CACHE &&
	    launch.variable("NODE_COMPILE_CACHE").empty() &&
	    launch.variable("NODE_DISABLE_COMPILE_CACHE").empty())
		launch.set_variable("NODE_DISABLE_COMPILE_CACHE", "1");
}

} // namespace

void prepare_node(Launch &launch)
{
	const std::vector<std::string> &probed = launch.wishes().probed;
	const bool counts = std::any_of(probed.begin(), probed.end(), may_be_javascript);
	const size_t arguments = launch.arguments().size();

	// Without a JIT there is nothing to list, and a snapshot would keep the flags.
	if (!launch.is({"node", "nodejs"}) || !(counts || launch.wishes().samples) ||
	    has_set(launch, {"jitless", "lite-mode", "build-snapshot*", "snapshot-blob"}))
		return;
	publish_names(launch);
	if (counts)
		make_counts_exact(launch);
	// Those would forbid it to read the file.
	if (launch.arguments().size() == arguments ||
	    has_set(launch, {"permission", "experimental-permission", "experimental-policy"}))
		return;
	if (const Result<std::string> path = launch.provide_file("cjs", HIDE_FLAGS))
		launch.add_option("--require=" + *path);
}

} // namespace nee
