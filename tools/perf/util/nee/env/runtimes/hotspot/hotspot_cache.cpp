// SPDX-License-Identifier: GPL-2.0
/*
 * The code cache is a few heaps. Each is a row of blocks, whose lengths are in segments of
 * a fixed size. A block in use has a header and then a CodeBlob; a compiled method's blob
 * is an nmethod, which leads to its Method and from there to its names. The JVM runs on
 * while this is read, so every value is checked before it is used.
 */
#include "nee/env/runtimes/hotspot/hotspot_cache.hpp"

#include <algorithm>

#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/java_methods.hpp"

namespace nee {
namespace {

constexpr uint32_t MAX_HEAPS = 8;
constexpr unsigned MAX_SEGMENT_SHIFT = 16;
constexpr unsigned MAX_BLOCKS = 1000000;
constexpr unsigned MAX_HOPS = 1 << 16;
constexpr size_t MAX_LABELS = 1 << 16;
constexpr uint64_t WINDOW_BYTES = 16 << 10;

// HotSpot's own values.
constexpr uint8_t UNUSED_SEGMENT = 0xff;
constexpr int32_t WHOLE_METHOD = -1; // or else it is entered in a loop
constexpr int8_t IN_USE = 0, NOT_ENTRANT = 2;

} // namespace

void HotspotCache::reload(const Process &process)
{
	const uint64_t array = word_at(process, layout_.heaps);
	const uint64_t data = word_at(process, array + layout_.array_data);
	const uint32_t count = word_at(process, array + layout_.array_length);

	heaps_.clear();
	for (uint32_t index = 0; index < std::min(count, MAX_HEAPS); index++) {
		const uint64_t heap = word_at(process, data + index * sizeof(uint64_t));
		const uint64_t memory = heap + layout_.heap_memory;
		const Range committed{word_at(process, memory + layout_.space_low),
				      word_at(process, memory + layout_.space_high)};
		const uint32_t shift = word_at(process, heap + layout_.heap_segment_shift);
		if (!committed.start || !shift || shift > MAX_SEGMENT_SHIFT)
			continue;
		heaps_.push_back(
			{committed,
			 word_at(process, heap + layout_.heap_segment_map + layout_.space_low),
			 shift});
		extent_ = {extent_.start ? std::min(extent_.start, committed.start)
					 : committed.start,
			   std::max(extent_.end, word_at(process, memory + layout_.space_limit))};
	}
}

const std::string &HotspotCache::label_at(const Process &process, uint64_t address)
{
	if (labels_.size() == MAX_LABELS)
		labels_.clear();
	const auto [label, is_new] = labels_.try_emplace(address);
	if (is_new)
		label->second = string_at(process, address);
	return label->second;
}

std::optional<HotspotBlob> HotspotCache::parse(const Process &process, uint64_t block,
					       std::string_view header)
{
	// A narrower field is in the low bytes.
	const auto field = [&](uint64_t offset) {
		return value_in<uint64_t>(header, layout_.block_header_bytes + offset).value_or(0);
	};
	const auto bound = [&](uint64_t offset) {
		return layout_.has_offsets
			       ? block + layout_.block_header_bytes + uint32_t(field(offset))
			       : field(offset);
	};
	const Range code{bound(layout_.blob_code_start), bound(layout_.blob_code_end)};
	if (!value_in<uint8_t>(header, layout_.block_used).value_or(0) || code.start <= block ||
	    code.end <= code.start || code.end > extent_.end)
		return std::nullopt;

	const std::string &label = label_at(process, field(layout_.blob_name));
	if (label.empty())
		return std::nullopt;
	if (label != "nmethod" && label != "native nmethod")
		return HotspotBlob{code, block, field(layout_.blob_name), 0, 0};

	const auto state = int8_t(field(layout_.nmethod_state));
	const uint64_t method = field(layout_.nmethod_method);
	uint64_t entry = field(layout_.nmethod_verified_entry);
	if (layout_.has_offsets)
		entry = code.start + uint16_t(entry);
	if (state < IN_USE || state > NOT_ENTRANT || !method || !code.holds(entry))
		return std::nullopt;
	const bool whole = int32_t(field(layout_.nmethod_bytecode_index)) == WHOLE_METHOD;
	const uint64_t loop_entry = field(layout_.nmethod_loop_entry);
	return HotspotBlob{code,
			   block,
			   uint32_t(field(layout_.nmethod_id)),
			   method,
			   whole && state == IN_USE ? entry : 0,
			   !whole && code.holds(loop_entry) ? loop_entry : 0};
}

std::vector<HotspotBlob> HotspotCache::blobs(const Process &process)
{
	std::vector<HotspotBlob> found;
	unsigned blocks = 0;
	for (const Heap &heap : heaps_) {
		std::string window;
		uint64_t window_start = 0;
		for (uint64_t block = heap.start; block < heap.end && blocks++ < MAX_BLOCKS;) {
			if (block - window_start + header_bytes() > window.size()) {
				window = process.read({block, block + WINDOW_BYTES});
				window_start = block;
			}
			const auto header = std::string_view(window).substr(block - window_start);
			const uint64_t segments =
				value_in<uint32_t>(header, layout_.block_segments).value_or(0);
			if (!segments || segments > (heap.end - block) >> heap.segment_shift)
				break;
			if (const auto blob = parse(process, block, header))
				found.push_back(*blob);
			block += segments << heap.segment_shift;
		}
	}
	return found;
}

std::optional<HotspotBlob> HotspotCache::blob_in(const Process &process, uint64_t block)
{
	return parse(process, block, process.read({block, block + header_bytes()}));
}

// A heap has a byte for each segment, which says how far to step back towards its block's first.
std::optional<HotspotBlob> HotspotCache::blob_holding(const Process &process, uint64_t address)
{
	const auto heap = std::find_if(heaps_.begin(), heaps_.end(),
				       [&](const Heap &each) { return each.holds(address); });
	if (heap == heaps_.end())
		return std::nullopt;
	uint64_t segment = (address - heap->start) >> heap->segment_shift;
	for (unsigned hops = 0; hops < MAX_HOPS; hops++) {
		const uint8_t step = value_at<uint8_t>(process, heap->segment_map + segment)
					     .value_or(UNUSED_SEGMENT);
		if (step == UNUSED_SEGMENT || step > segment)
			break;
		if (!step)
			return blob_in(process, heap->start + (segment << heap->segment_shift));
		segment -= step;
	}
	return std::nullopt;
}

std::string HotspotCache::name_of(const Process &process, const HotspotBlob &blob)
{
	if (!blob.method)
		return label_at(process, blob.id);
	const auto method = JavaMethods(process, layout_).method_at(blob.method);
	return method ? method->full_name() : UNKNOWN_CODE;
}

} // namespace nee
