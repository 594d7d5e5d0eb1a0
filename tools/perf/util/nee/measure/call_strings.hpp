/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_CALL_STRINGS_HPP
#define PERF_NEE_MEASURE_CALL_STRINGS_HPP

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "nee/measure/hit_stream.hpp"

namespace nee {

class StringCapture;

// A system call's argument that is a string.
struct CallString {
	int offset; // of its field in the tracepoint's record
	ValueType type;
	Value value{};
};

// The strings of the system calls that a HitStream has among its sources.
class CallStrings {
public:
	// Null if none of them takes a string.
	static Result<std::unique_ptr<CallStrings>>
	open(const Target &target, const Session &session, const std::vector<HitSource> &sources);
	~CallStrings();

	// Null if the hit's source has none. They last until the next call of any member.
	const std::vector<CallString> *of(const Hit &hit);
	// Whether the stream should wait a little, for a call that has yet to bring in its string.
	// Call it every few milliseconds.
	bool are_awaited();
	// Every hit before this time has been asked for.
	void advance(uint64_t time);
	uint64_t lost() const;

private:
	struct Call {
		std::map<int, std::optional<std::string>> strings; // by offset
		std::vector<size_t> sources;			   // whose hit it has been
	};

	CallStrings();
	void poll();

	std::unique_ptr<StringCapture> capture_;
	std::vector<std::vector<CallString>> arguments_;	    // by source
	std::map<pid_t, std::map<uint64_t, Call>> calls_;	    // by thread and time
	std::set<std::tuple<uint64_t, pid_t, uint32_t>> postponed_; // time, thread and offset
	uint64_t polled_ = 0;
};

} // namespace nee

#endif
