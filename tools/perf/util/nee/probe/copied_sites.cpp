// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/copied_sites.hpp"

#include <algorithm>
#include <set>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/target/stopped_process.hpp"

namespace nee {
namespace {

// With the bytes that follow it, a patch is too long to turn up by chance.
constexpr size_t KEY_BYTES = 12;
// How far from its site a patch can be.
constexpr uint64_t REACH = WINDOW_REACH + JUMP_BYTES;
constexpr uint64_t MOST_SEARCHED_BYTES = 16 << 20;
constexpr uint64_t SWAP_PATIENCE_NS = NS_PER_SECOND;

std::string read_as_patched(const Process &process, const Range &range)
{
	std::string bytes(range.size(), '\0');
	bytes.resize(read_memory(process.live_thread(), range.start, bytes.data(), bytes.size()));
	return bytes;
}

} // namespace

void CopiedSites::heal(const Process &process, const std::vector<Sites> &sites, const Range &fresh)
{
	copies_.erase(copies_.lower_bound(fresh.start), copies_.lower_bound(fresh.end));
	uint64_t budget = MOST_SEARCHED_BYTES;
	for (const Mapping &mapping : process.mappings_in(fresh)) {
		if (mapping.inode || mapping.shared || !mapping.executable)
			continue;
		learn(process, sites);
		if (patches_.empty())
			return;
		for (Range part : process.populated({std::max(mapping.start, fresh.start),
						     std::min(mapping.end, fresh.end)})) {
			part.end = part.start + std::min(part.size(), budget);
			budget -= part.size();
			heal_part(process, part);
		}
	}
}

// Generated code is left out: only its runtime copies it, which is asked before it is patched.
void CopiedSites::learn(const Process &process, const std::vector<Sites> &sites)
{
	std::vector<uint64_t> addresses;
	for (const Sites &each : sites) {
		const std::vector<uint64_t> own = each.armed_in_images();
		addresses.insert(addresses.end(), own.begin(), own.end());
	}
	if (addresses == known_sites_)
		return;
	known_sites_ = std::move(addresses);
	patches_.clear();
	std::set<uint64_t> pages;
	for (const uint64_t address : known_sites_)
		pages.insert({(address - REACH) & -PAGE_BYTES, (address + REACH) & -PAGE_BYTES});
	for (const uint64_t page : pages)
		learn_page(process, sites, page);
}

void CopiedSites::learn_page(const Process &process, const std::vector<Sites> &sites, uint64_t page)
{
	const Range range{page, page + PAGE_BYTES + KEY_BYTES - 1};
	const std::string patched = read_as_patched(process, range), original = process.read(range);
	for (size_t at = 0; at + KEY_BYTES <= std::min(patched.size(), original.size()); at++) {
		if (patched[at] == original[at])
			continue;
		const uint64_t address = page + at;
		const bool is_breakpoint = patched[at] == arch::BREAKPOINT;
		const size_t size = is_breakpoint ? 1 : JUMP_BYTES;
		Patch patch{address, original.substr(at, size), {}};
		for (const Sites &each : sites) {
			// LWFP's breakpoints are not managed by the tool, and the kernel heals
			// them.
			if (is_breakpoint ? each.probe().set().manages(process.pid(),
								       {address, address + 1})
					  : each.armed_in({address - REACH, address + REACH}))
				patch.probes.push_back(&each.probe());
		}
		if (!patch.probes.empty()) {
			first_bytes_.set(uint8_t(patched[at]));
			patches_.emplace(patched.substr(at, KEY_BYTES), std::move(patch));
		}
		at += size - 1;
	}
}

void CopiedSites::heal_part(const Process &process, const Range &part)
{
	const std::string bytes = read_as_patched(process, part);
	for (size_t at = 0; at + KEY_BYTES <= bytes.size(); at++) {
		const uint64_t address = part.start + at;
		const auto found = first_bytes_[uint8_t(bytes[at])]
					   ? patches_.find(std::string_view(&bytes[at], KEY_BYTES))
					   : patches_.end();
		// A site that is armed at this very address is hidden from process.read().
		if (found == patches_.end() || found->second.address == address ||
		    process.read({address, address + KEY_BYTES}) != found->first)
			continue;
		const Patch &patch = found->second;
		if (write_code(process, address, patch.original))
			copies_.try_emplace(patch.address, Copy{monotonic_ns(), patch.probes});
	}
}

void CopiedSites::report(bool last)
{
	for (auto copy = copies_.begin(); copy != copies_.end();) {
		if (!last && monotonic_ns() - copy->second.found_at < SWAP_PATIENCE_NS) {
			++copy;
			continue;
		}
		for (Probe *probe : copy->second.probes)
			probe->mark_inexact(
				"the program runs a copy of this code, whose calls were not counted");
		copy = copies_.erase(copy);
	}
}

} // namespace nee
