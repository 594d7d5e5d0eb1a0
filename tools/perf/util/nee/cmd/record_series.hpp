/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_RECORD_SERIES_HPP
#define PERF_NEE_CMD_RECORD_SERIES_HPP

#include <deque>
#include <string>

#include "nee/cmd/record_exports.hpp"

namespace nee {

// Names the recordings of --switch-output, and bounds how many are kept.
class RecordingSeries {
public:
	// What follows the name of a recording, and the stems of its exports. Empty for none.
	struct Stamps {
		std::string added;
		std::string expired;
	};

	// `most` is zero to keep them all.
	RecordingSeries(std::string output, const RecordExports &exports, uint64_t most)
		: output_(std::move(output)), exports_(exports), most_(most)
	{
	}

	Stamps next();
	// Once the added one is safe: removes the expired one with its code and its exports.
	void remove_expired(const Stamps &stamps) const;

private:
	std::string output_;
	const RecordExports &exports_;
	uint64_t most_;
	std::string last_;
	std::deque<std::string> kept_;
};

} // namespace nee

#endif
