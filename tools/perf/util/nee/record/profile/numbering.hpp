/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_PROFILE_NUMBERING_HPP
#define PERF_NEE_RECORD_PROFILE_NUMBERING_HPP

#include <cstdint>
#include <map>
#include <vector>

namespace nee {

// Numbers distinct keys from zero, in the order of first use, as the tables of profiles do.
template <typename Key>
class Numbering {
public:
	uint32_t of(const Key &key)
	{
		const auto [entry, added] = numbers_.try_emplace(key, keys_.size());

		if (added)
			keys_.push_back(key);
		return entry->second;
	}

	bool has(const Key &key) const { return numbers_.count(key); }
	const std::vector<Key> &keys() const { return keys_; }

private:
	std::map<Key, uint32_t> numbers_;
	std::vector<Key> keys_;
};

} // namespace nee

#endif
