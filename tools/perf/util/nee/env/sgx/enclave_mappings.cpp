// SPDX-License-Identifier: GPL-2.0
/*
 * All of a process's enclaves are mappings of one device, so they are told apart by where
 * they lie: each fills an aligned range whose size is a power of two, and each TCS in it
 * leads back to its base. One whose pages can be read is a debug enclave.
 */
#include "nee/env/sgx/enclave_mappings.hpp"

#include <algorithm>
#include <set>

#include "nee/env/sgx/enclave_threads.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD_BYTES = 8;
// Past either limit, a TCS is found only at the start of a mapping or after another.
constexpr uint64_t MAX_PAGES_A_MAPPING = 256;
constexpr uint64_t MAX_PAGES_IN_ALL = 4096;

bool can_read(const Process &process, uint64_t address)
{
	return !process.read({address, address + WORD_BYTES}).empty();
}

// An enclave's size is a power of two, and its base a multiple of that.
Range hull_of(const Range &range)
{
	uint64_t size = PAGE_BYTES;

	while ((range.start & -size) + size < range.end)
		size *= 2;
	return {range.start & -size, (range.start & -size) + size};
}

// Beside an enclave's pages, its range holds only what is left of the runtime's reservation.
bool holds_host_memory(const Process &process, const Range &range)
{
	const std::vector<Mapping> &all = process.mappings();
	auto next = std::partition_point(all.begin(), all.end(),
					 [&](const Mapping &m) { return m.end <= range.start; });

	for (; next != all.end() && next->start < range.end; ++next) {
		if (!is_enclave_device(next->path) &&
		    (next->inode || next->writable || next->executable))
			return true;
	}
	return false;
}

// The base from which the TCS's offsets lead to an enclave's code and data, or zero.
uint64_t base_of(const Process &process, uint64_t address, const Tcs &tcs)
{
	for (const uint64_t base : tcs.possible_bases(address)) {
		const Mapping *entry = process.mapping_at(base + tcs.entry_offset);
		const Mapping *ssa = process.mapping_at(base + tcs.ssa_offset);

		if (entry && entry->executable && is_enclave_device(entry->path) &&
		    (!ssa || ssa->writable))
			return base;
	}
	return 0;
}

// An enclave that has just been unmapped is unreadable too, but is no production enclave.
bool is_still_mapped(Process process, uint64_t address)
{
	process.reload_mappings();
	const Mapping *mapping = process.mapping_at(address);

	return !process.gone() && mapping && is_enclave_device(mapping->path);
}

} // namespace

EnclaveMappings::Contents EnclaveMappings::examine(const Process &process, const Mapping &mapping)
{
	Contents contents{can_read(process, mapping.start), {}};
	const bool small = mapping.size() <= MAX_PAGES_A_MAPPING * PAGE_BYTES;

	if (!contents.readable || !mapping.writable)
		return contents;
	for (uint64_t page = mapping.start; page < mapping.end; page += PAGE_BYTES) {
		// Debug access is refused the end of a TCS, and of no other page.
		const auto tcs = can_read(process, page + PAGE_BYTES - WORD_BYTES)
					 ? std::nullopt
					 : Tcs::parse(process.read(Tcs::fields_at(page)));

		if (tcs)
			contents.bases.push_back(base_of(process, page, *tcs));
		else if (!small || ++pages_tried_ > MAX_PAGES_IN_ALL)
			break;
	}
	return contents;
}

void EnclaveMappings::refresh(const Process &process)
{
	auto before = std::exchange(known_, {});

	for (const Mapping &mapping : process.mappings()) {
		if (!is_enclave_device(mapping.path))
			continue;
		// One that could not be read may have been given its pages since.
		if (auto old = before.extract({mapping.start, mapping.end});
		    old && old.mapped().readable)
			known_.insert(std::move(old));
		else
			known_[{mapping.start, mapping.end}] = examine(process, mapping);
	}
}

std::vector<Enclave> EnclaveMappings::survey(const Process &process)
{
	std::vector<Enclave> enclaves;
	std::set<uint64_t> bases;

	refresh(process);
	for (const auto &[range, contents] : known_)
		bases.insert(contents.bases.begin(), contents.bases.end());

	// All enclaves are mappings of one file, so only their places tell them apart.
	const auto continues = [&](const Enclave &enclave, const Mapping &next) {
		const auto base = bases.upper_bound(enclave.start);

		return enclave.holds(next.start) ||
		       ((base == bases.end() || *base > next.start) &&
			!holds_host_memory(process, hull_of({enclave.start, next.end})));
	};
	uint64_t some_code = 0;

	for (const auto &[range, contents] : known_) {
		const Mapping &mapping = *process.mapping_at(range.first);

		if (enclaves.empty() || !continues(enclaves.back(), mapping))
			enclaves.push_back({mapping, Enclave::Mode::Production, 0, false});
		Enclave &enclave = enclaves.back();

		static_cast<Range &>(enclave) = hull_of({enclave.start, mapping.end});
		enclave.threads += contents.bases.size();
		enclave.initialized |= mapping.executable;
		if (contents.readable)
			enclave.mode = Enclave::Mode::Debug;
		else if (mapping.executable)
			some_code = mapping.start;
	}
	if (some_code && !is_still_mapped(process, some_code)) {
		for (Enclave &enclave : enclaves)
			enclave.initialized &= enclave.mode == Enclave::Mode::Debug;
	}
	return enclaves;
}

} // namespace nee
