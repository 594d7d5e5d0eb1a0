// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/uprobe/semaphores.hpp"

#include <algorithm>

#include "nee/backend/uprobe/uprobes.hpp"

namespace nee {

void Semaphores::expect(pid_t pid, const SiteRequest &request, Place in_file,
			std::weak_ptr<const void> uprobe)
{
	Expected &expected = expected_[pid][request.semaphore];
	expected.place = in_file;
	expected.sites[request.address] = std::move(uprobe);
}

void Semaphores::raise(const Process &process, const Range &held)
{
	const auto found = expected_.find(process.pid());
	if (found == expected_.end())
		return;
	for (auto next = found->second.begin(); next != found->second.end();) {
		const auto &[address, expected] = *next;
		const uint16_t wanted =
			std::count_if(expected.sites.begin(), expected.sites.end(),
				      [](const auto &site) { return !site.second.expired(); });
		const Mapping *mapping = process.mapping_at(address);
		// The dynamic linker maps a library's data after its code.
		if (wanted &&
		    (!mapping || !mapping->writable || mapping->shared ||
		     mapping->inode != expected.place.inode ||
		     address - mapping->start + mapping->offset != expected.place.offset)) {
			++next;
			continue;
		}

		uint16_t value = wanted;
		read_memory(process.live_thread(), address, &value, sizeof(value));
		if (value < wanted)
			raised_late_ |= !write_memory(process.live_thread(), address,
						      {reinterpret_cast<const char *>(&wanted),
						       sizeof(wanted)}) ||
					!held.holds(address);
		next = found->second.erase(next);
	}
}

} // namespace nee
