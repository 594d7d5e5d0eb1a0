/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_ADDRESS_MAP_HPP
#define PERF_NEE_BASE_ADDRESS_MAP_HPP

#include <map>

#include "nee/base/range.hpp"

namespace nee {

// A value for each of some ranges of addresses. As with mmap, a new range cuts
// away what it overlaps.
template <typename T>
class AddressMap {
public:
	struct Piece : Range {
		T value;
	};

	const Piece *find(uint64_t address) const
	{
		auto next = pieces_.upper_bound(address);

		return next != pieces_.end() && next->second.holds(address) ? &next->second
									    : nullptr;
	}

	bool overlaps(const Range &range) const
	{
		auto next = pieces_.upper_bound(range.start);

		return next != pieces_.end() && next->second.overlaps(range);
	}

	void assign(const Range &range, T value)
	{
		erase(range);
		put({range, std::move(value)});
	}

	void erase(const Range &range)
	{
		erase_if(range, [](const T &) { return true; });
	}

	template <typename Predicate>
	void erase_if(const Range within, Predicate matches)
	{
		auto next = pieces_.upper_bound(within.start);

		while (next != pieces_.end() && next->second.start < within.end) {
			if (!matches(next->second.value)) {
				++next;
				continue;
			}
			Piece old = std::move(next->second);

			next = pieces_.erase(next);
			put({{old.start, within.start}, old.value});
			put({{within.end, old.end}, old.value});
		}
	}

private:
	void put(Piece piece)
	{
		if (piece.start < piece.end)
			pieces_.emplace(piece.end, std::move(piece));
	}

	std::map<uint64_t, Piece> pieces_; // by end
};

} // namespace nee

#endif
