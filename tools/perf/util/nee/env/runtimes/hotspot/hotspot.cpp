// SPDX-License-Identifier: GPL-2.0
/*
 * HotSpot, the JVM of OpenJDK. It publishes nothing as it runs, but describes its own
 * structures to debuggers, so its code cache and its flags are read from its memory.
 */
#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/hotspot_cache.hpp"
#include "nee/env/runtimes/hotspot/hotspot_code.hpp"
#include "nee/env/runtimes/hotspot/hotspot_flags.hpp"
#include "nee/env/runtimes/hotspot/hotspot_frames.hpp"
#include "nee/env/runtimes/hotspot/hotspot_windows.hpp"
#include "nee/env/runtimes/hotspot/java_methods.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch_settings.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;
constexpr size_t FULL_NAME = 2; // among the plain names: "org.demo.Hot.hot"
constexpr uint64_t MAX_ACCESSOR_BYTES = 6;
constexpr uint32_t STACK_BYTES = 32 << 10;
constexpr const char *ADVICE =
	"for an exact count pass java -Xcomp -XX:CompileCommand=dontinline,CLASS::METHOD";

// Null if the function is from a perf map or a jitdump.
const HotspotLayout *layout_of(const CodeUnit &function)
{
	return function.source->kind == HotspotSource::KIND
		       ? &static_cast<const HotspotSource &>(*function.source).layout
		       : nullptr;
}

// Nothing unless the cache holds that method now, and calls still enter it.
std::optional<HotspotBlob> find_method(const Process &process, HotspotCache &cache,
				       const CodeUnit &function)
{
	cache.reload(process);
	const auto blob = cache.blob_holding(process, function.start);
	const bool same = blob && blob->entry == function.start + function.entry &&
			  cache.name_of(process, *blob) == function.name;
	return same ? blob : std::nullopt;
}

// A flag that cannot be read, as when the JVM has exited, may have been on.
bool may_be_on(const Process &process, uint64_t flag)
{
	return value_at<uint8_t>(process, flag) != 0;
}

class Hotspot final : public Runtime {
public:
	// "int org.demo.Hot.hot(int, int)"
	bool recognises(std::string_view name) const override
	{
		const std::string_view head = name.substr(0, name.find('('));
		const size_t space = head.find(' ');
		return ends_with(name, ")") && space != NOWHERE &&
		       head.find('.', space) != NOWHERE && !contains(head, "::");
	}

	std::vector<std::string_view> files() const override { return {"libjvm"}; }
	bool follows_c_abi() const override { return false; }

	std::unique_ptr<Environment>
	follow(const std::shared_ptr<const RuntimeSetup> &setup) const override
	{
		return follow_hotspot(setup);
	}

	void prepare(Launch &launch) const override { prepare_hotspot(launch); }

	std::string how_to_publish(const ProcessCode &) const override
	{
		return "this JVM names its code only when you run jcmd PID Compiler.perfmap";
	}

	Result<bool> is_alive(const ProcessCode &code, const CodeUnit &function) const override
	{
		if (const HotspotLayout *layout = layout_of(function)) {
			HotspotCache cache(*layout);
			return find_method(code.process(), cache, function).has_value();
		}
		if (is_in(code.process()))
			return fail(
				"this JVM's code cache cannot be read, and its own list has dead methods and entries that calls skip");
		return true;
	}

	Caveats caveats(const ProcessCode &code, const CodeUnit &function, bool) const override
	{
		const Process &process = code.process();
		const HotspotLayout *layout = layout_of(function);
		if (!layout)
			return {};
		HotspotCache cache(*layout);
		const auto blob = find_method(process, cache, function);
		const std::string method = plain_names(function.name)[FULL_NAME];

		const auto java = JavaMethods(process, *layout).method_at(blob ? blob->method : 0);
		Caveats caveats{};
		if (may_be_on(process, layout->use_interpreter))
			caveats.push_back({"HotSpot may interpret calls", ADVICE});
		// Even with -XX:-Inline, the server compiler inlines getters and setters.
		const bool inlines = may_be_on(process, layout->inline_methods) ||
				     (java && java->bytecode.size() <= MAX_ACCESSOR_BYTES);
		if (inlines &&
		    !has_compile_command(code.cached<LaunchSettings>(), "dontinline", method))
			caveats.push_back({"HotSpot may inline it", ADVICE});
		if (java && java->intrinsic)
			caveats.push_back(
				{"HotSpot replaces calls of " + method + " with an intrinsic", {}});
		return caveats;
	}

	// Even under -Xcomp, a method is interpreted until its next version is installed.
	Caveats caveats_at_death(const ProcessCode &code, const CodeUnit &function) const override
	{
		const HotspotLayout *layout = layout_of(function);
		if (!layout)
			return {};
		HotspotCache cache(*layout);
		// Nothing can be read once the JVM has exited.
		if (find_method(code.process(), cache, function) ||
		    !word_at(code.process(), layout->heaps))
			return {};
		return {{"HotSpot discarded its code, and may then have interpreted calls",
			 "with java -XX:TieredStopAtLevel=1, code is seldom discarded"}};
	}

	bool keeps_frame_pointers(const ProcessCode &code, const CodeUnit &function) const override
	{
		const HotspotLayout *layout = layout_of(function);
		return layout &&
		       value_at<uint8_t>(code.process(), layout->preserve_frame_pointer) == 1;
	}

	std::shared_ptr<FrameReader> read_frames(const CodeRef &image) const override
	{
		return read_hotspot_frames(*image);
	}

	uint32_t stack_bytes() const override { return STACK_BYTES; }

	// The JDK's own tools all link libjli. Others, such as mvn and gradlew, are scripts.
	bool may_be_started_by(std::string_view, std::string_view head) const override
	{
		if (!starts_with(head, "#!"))
			return contains(head, "libjli.so");
		return contains(head, "JAVA_HOME") || contains(head, "java ") ||
		       contains(head, "/java");
	}

	FunctionLabel label(std::string_view name) const override
	{
		return {plain_names(name)[FULL_NAME]};
	}

	Names plain_names(std::string_view name) const override
	{
		name.remove_prefix(name.find(' ') + 1);
		const std::string_view method = name.substr(0, name.find('('));
		const size_t dot = method.rfind('.');
		const size_t type = dot ? method.rfind('.', dot - 1) + 1 : 0;
		return {std::string(name), std::string(name.substr(type)), std::string(method),
			std::string(method.substr(type))};
	}

	Result<CallEntry> entry(const ProcessCode &code, const CodeUnit &function) const override
	{
		return layout_of(function) ? hotspot_entry(code.process(), function)
					   : Runtime::entry(code, function);
	}

	std::shared_ptr<const WindowFinder>
	windows(const ProcessCode &code, const CodeUnit &function,
		const std::vector<uint64_t> &sites) const override
	{
		return layout_of(function) ? hotspot_windows(code.process(), function, sites, false)
					   : Runtime::windows(code, function, sites);
	}
};

} // namespace

const Runtime &hotspot_runtime()
{
	static const Hotspot runtime;
	return runtime;
}

} // namespace nee
