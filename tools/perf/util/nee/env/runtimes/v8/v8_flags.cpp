// SPDX-License-Identifier: GPL-2.0
/*
 * V8 has a table of its flags in its data segment. Its symbol is not exported, so it
 * is found by its shape: hundreds of entries of one size, each a type and then pointers.
 */
#include "nee/env/runtimes/v8/v8_flags.hpp"

#include <algorithm>

#include "nee/env/read_values.hpp"

namespace nee {
namespace {

// The start of V8's Flag, which has grown at its end.
struct Entry {
	uint32_t type, padding;
	uint64_t name;
	uint64_t value; // null if the build has fixed it at its default
	uint64_t default_value;
};

constexpr uint64_t ENTRY_SIZES[] = {48, 56, 64};
constexpr uint32_t BOOLEAN = 0, LAST_TYPE = 8;
constexpr size_t MIN_ENTRIES = 300, MAX_ENTRIES = 10000;
constexpr uint64_t MAX_DATA_BYTES = 16 << 20;

std::vector<Entry> entries_at(std::string_view data, uint64_t entry_size)
{
	std::vector<Entry> entries;
	while (entries.size() < MAX_ENTRIES) {
		const auto entry = value_in<Entry>(data, entries.size() * entry_size);
		if (!entry || entry->type > LAST_TYPE || entry->name < PAGE_BYTES ||
		    entry->default_value < PAGE_BYTES ||
		    (!entries.empty() && entry->name == entries.back().name))
			break;
		entries.push_back(*entry);
	}
	return entries;
}

} // namespace

V8Flags::V8Flags(const Process &process, const V8Layout &layout)
{
	const CodeRef &image = layout.image;
	for (const Mapping &mapping : process.mappings()) {
		if (image && !found() && mapping.writable && mapping.path == image->source->path &&
		    mapping.size() <= MAX_DATA_BYTES)
			search(process, process.read(mapping));
	}
}

void V8Flags::search(const Process &process, std::string_view data)
{
	for (const uint64_t entry_size : ENTRY_SIZES) {
		for (uint64_t at = 0; at < data.size(); at += sizeof(uint64_t)) {
			const std::vector<Entry> entries = entries_at(data.substr(at), entry_size);
			if (entries.size() < MIN_ENTRIES)
				continue;
			for (const Entry &entry : entries) {
				std::string name = string_at(process, entry.name);
				std::replace(name.begin(), name.end(), '_', '-');
				if (entry.type == BOOLEAN)
					addresses_[name] =
						entry.value ? entry.value : entry.default_value;
			}
			if (has("turbo-inlining") && has("perf-basic-prof"))
				return;
			addresses_.clear();
			at += (entries.size() - 1) * entry_size;
		}
	}
}

bool V8Flags::is_on(const Process &process, const std::string &name) const
{
	const auto address = addresses_.find(name);
	return address != addresses_.end() && value_at<uint8_t>(process, address->second) == 1;
}

} // namespace nee
