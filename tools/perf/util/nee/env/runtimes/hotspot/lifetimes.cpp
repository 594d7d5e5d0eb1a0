// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/lifetimes.hpp"

#include "nee/base/system.hpp"
#include "nee/env/read_values.hpp"

namespace nee {
namespace {

constexpr size_t MAX_LOADERS = 1 << 16, MAX_IDS = 1 << 12;
constexpr unsigned MAX_NEW_CLASSES = 10000;

} // namespace

uint64_t Lifetimes::poll(const Process &process)
{
	const uint64_t heap = word_at(process, layout_.heap);
	const auto count =
		heap ? value_at<uint32_t>(process, heap + layout_.heap_collections) : std::nullopt;

	// The first poll is made as sampling starts.
	if (count && collections_.value_or(*count) != *count)
		collected_ = monotonic_ns();
	if (count)
		collections_ = count;
	return collected_;
}

// A loader's new classes go at the head of its list.
bool Lifetimes::is_same(const Process &process, uint64_t klass, const Loader &loader) const
{
	if (!loader.klass)
		return false;
	for (unsigned steps = 0; klass && klass != loader.klass && steps < MAX_NEW_CLASSES; steps++)
		klass = word_at(process, klass + layout_.class_next);
	return klass == loader.klass &&
	       JavaMethods(process, layout_).class_name(klass) == loader.name;
}

uint64_t Lifetimes::since(const Process &process, const JavaMethod &method)
{
	const uint64_t holder = word_at(process, method.pool + layout_.pool_holder);
	const uint64_t address = word_at(process, holder + layout_.class_loader);
	const uint64_t newest = word_at(process, address + layout_.loader_classes);

	if (loaders_.size() == MAX_LOADERS)
		loaders_.clear();
	Loader &loader = loaders_[address];
	const bool same = is_same(process, newest, loader);

	if (!same || newest != loader.klass)
		loader = {newest, JavaMethods(process, layout_).class_name(newest), loader.since};
	if (!same)
		loader.since = poll(process);
	return loader.since;
}

uint64_t Lifetimes::since(const Process &process, const HotspotBlob &blob)
{
	if (!blob.method)
		return 0;
	const auto later = compiled_.lower_bound(blob.id);

	if (later != compiled_.end())
		return later->second;
	if (compiled_.size() == MAX_IDS)
		compiled_.erase(compiled_.begin());
	return compiled_[blob.id] = poll(process);
}

} // namespace nee
