// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/runtime.hpp"

#include <algorithm>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"
#include "nee/image/flow/generated_windows.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/image/symbol_origin.hpp"

namespace nee {
namespace {

bool maps_file(const Process &process, std::string_view file)
{
	const std::vector<Mapping> &mappings = process.mappings();
	return std::any_of(mappings.begin(), mappings.end(), [&](const Mapping &mapping) {
		return mapping.executable && is_file_named(mapping.path, file);
	});
}

// A runtime's stubs and trampolines often have names that it does not recognise as its own.
struct KnownRuntimeInside {
	explicit KnownRuntimeInside(const ProcessCode &code)
	{
		for (const Runtime *runtime : known_runtimes())
			found = found || runtime->is_in(code.process());
	}

	bool found = false;
};

} // namespace

bool Runtime::is_in(const Process &process) const
{
	const std::vector<std::string_view> own = files();
	return std::any_of(own.begin(), own.end(),
			   [&](std::string_view file) { return maps_file(process, file); });
}

Runtime::Names Runtime::plain_names(std::string_view name) const
{
	const SymbolOrigin origin = origin_of(name);
	return origin.takes_calls() ? nee::plain_names(origin.function) : Names();
}

FunctionLabel Runtime::label(std::string_view name) const
{
	const auto names = recognises(name) ? plain_names(name) : Names();
	return {names.empty() ? std::string(name) : names.front()};
}

std::string Runtime::why_data(std::string_view name) const
{
	return "it matches only data, which is not executable ('" + std::string(name) + "')";
}

Result<CallEntry> Runtime::entry(const ProcessCode &, const CodeUnit &function) const
{
	return CallEntry{function.start + function.entry};
}

Result<Exits> Runtime::exits(const ProcessCode &code, const CodeUnit &function) const
{
	const auto read = [&](const Range &range) { return code.process().read(range); };
	return find_exits(*map_generated_code(read),
			  {function.start + function.entry, function.end});
}

std::shared_ptr<const WindowFinder> Runtime::windows(const ProcessCode &code,
						     const CodeUnit &function,
						     const std::vector<uint64_t> &) const
{
	if (!files().empty() || code.cached<KnownRuntimeInside>().found)
		return no_windows("its runtime may read or patch its code");
	GeneratedFunction found = generated_function(code, function);
	found.unrun = false; // its other threads may have run it before it was listed
	return windows_in_generated(std::move(found));
}

GeneratedFunction generated_function(const ProcessCode &code, const CodeUnit &function)
{
	GeneratedFunction found;
	found.start = function.start;
	if (function.size() <= MAX_FUNCTION_BYTES)
		found.code = code.process().read(function);
	if (found.code.size() != function.size())
		found.code.clear();
	found.unrun = function.held;
	found.rules.entry = function.start + function.entry;
	return found;
}

const Runtime &runtime_of(std::string_view name)
{
	static const Runtime unknown;
	for (const Runtime *runtime : known_runtimes()) {
		if (runtime->recognises(name))
			return *runtime;
	}
	return unknown;
}

const Runtime &runtime_of(const CodeUnit &function)
{
	return runtime_of(function.name);
}

bool holds_runtime(std::string_view path)
{
	for (const Runtime *runtime : known_runtimes()) {
		for (const std::string_view file : runtime->files()) {
			if (is_file_named(path, file))
				return true;
		}
	}
	return false;
}

Runtime::Names generated_plain_names(std::string_view name)
{
	return runtime_of(name).plain_names(name);
}

bool may_choose_generated_code(std::string_view image)
{
	return image.empty() || image == "perf-map" || image == "hotspot" || image == "v8-heap" ||
	       ends_with(image, ".map");
}

std::string how_to_publish(const ProcessCode &code)
{
	for (const Runtime *runtime : known_runtimes()) {
		if (!code.has_published() && runtime->is_in(code.process()))
			return runtime->how_to_publish(code);
	}
	return {};
}

std::string how_to_name_samples(const ProcessCode &code)
{
	std::string advice = how_to_publish(code);
	for (const Runtime *runtime : known_runtimes()) {
		for (const CodeRef &image : code.images()) {
			if (advice.empty() || runtime->read_frames(image))
				return {};
		}
	}
	return advice;
}

} // namespace nee
