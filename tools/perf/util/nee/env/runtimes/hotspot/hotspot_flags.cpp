// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/hotspot_flags.hpp"

#include <algorithm>
#include <fnmatch.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;
constexpr const char *WILDCARDS = "*?[";

// The JDK's other tools take the JVM's options after -J.
std::vector<std::string> jvm_options(const LaunchSettings &settings)
{
	std::vector<std::string> options;

	for (std::string_view word :
	     settings.options({"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"})) {
		consume(word, "-J");
		options.emplace_back(word);
	}
	return options;
}

// HotSpot's patterns have only a * at either end, so this may cover more than the glob does.
// Empty if the JVM would complain of it.
std::string widen(std::string_view glob)
{
	std::string start = consume(glob, "*") ? "*" : "";
	const std::string_view text = glob.substr(0, glob.find_first_of(WILDCARDS));
	const auto is_plain = [](char letter) {
		return isalnum(uint8_t(letter)) || letter == '_' || letter == '$' || letter == '.';
	};

	if (text != "<init>" && text != "<clinit>" &&
	    !std::all_of(text.begin(), text.end(), is_plain))
		return {};
	if (text.empty())
		return glob.empty() ? start : "*";
	return start.append(text).append(text.size() < glob.size() ? "*" : "");
}

} // namespace

std::vector<std::string> compile_patterns(std::string_view probed)
{
	probed = probed.substr(0, probed.find('('));
	probed.remove_prefix(probed.find(' ') + 1);
	const size_t dot = probed.rfind('.');

	if (dot == NOWHERE)
		return {};
	const std::string holder = widen(probed.substr(0, dot)),
			  name = widen(probed.substr(dot + 1));

	if (holder.empty() || name.empty() || (holder == "*" && name == "*"))
		return {};
	std::vector<std::string> patterns{holder + "::" + name};

	if (holder.front() != '*' && !contains(holder, "."))
		patterns.push_back("*." + patterns.front());
	// In org.demo.* the last part stands for classes as well.
	if (name == "*" && holder.back() != '*')
		patterns.push_back(holder + ".*::*");
	return patterns;
}

bool has_compile_command(const LaunchSettings &settings, std::string_view kind,
			 const std::string &method)
{
	const size_t dot = method.rfind('.');

	for (const std::string &option : jvm_options(settings)) {
		std::string_view word = option;

		if (!consume(word, "-XX:CompileCommand=") || !consume(word, kind) ||
		    !consume(word, ","))
			continue;
		const size_t separator = contains(word, "::") ? word.find("::") : word.rfind('.');

		if (separator == NOWHERE)
			continue;
		std::string holder(word.substr(0, separator));
		const std::string name(word.substr(separator + (word[separator] == ':' ? 2 : 1)));

		std::replace(holder.begin(), holder.end(), '/', '.');
		if (!fnmatch(holder.c_str(), method.substr(0, dot).c_str(), 0) &&
		    !fnmatch(name.c_str(), method.substr(dot + 1).c_str(), 0))
			return true;
	}
	return false;
}

void prepare_hotspot(Launch &launch)
{
	if (launch.links("libjli").empty())
		return;
	const auto mentions = [&](const std::string &text) {
		const std::vector<std::string> options = jvm_options(launch);

		return std::any_of(options.begin(), options.end(), [&](const std::string &option) {
			return ends_with(option, text);
		});
	};
	const auto add = [&](const std::string &option) {
		launch.add_option((launch.is({"java"}) ? "" : "-J") + option);
	};
	bool keeps_calls = false;

	// It changes the compilers' records, and not their code.
	if (launch.wishes().samples && !mentions("DebugNonSafepoints")) {
		add("-XX:+UnlockDiagnosticVMOptions");
		add("-XX:+DebugNonSafepoints");
	}
	for (const std::string &probed : launch.wishes().probed) {
		for (const std::string &pattern : compile_patterns(probed)) {
			const std::string option = "-XX:CompileCommand=dontinline," + pattern;

			if (mentions(option))
				continue;
			// Or else the JVM repeats each command on its standard output.
			if (!std::exchange(keeps_calls, true))
				add("-XX:CompileCommand=quiet");
			add(option);
		}
	}
	if (keeps_calls)
		launch.note_effect(
			"the probed methods are not inlined, which adds a call of a few ns to each use");
}

} // namespace nee
