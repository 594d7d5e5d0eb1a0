/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_AGGREGATOR_HPP
#define PERF_NEE_BPF_AGGREGATOR_HPP

#include <map>
#include <string>
#include <vector>

#include "nee/bpf/followed_tasks.hpp"

namespace nee {

constexpr size_t MAX_KEY_PARTS = 3;
constexpr size_t MAX_AGGREGATED_EVENTS = 1000;
// The longest string in a key.
constexpr uint32_t KEY_TEXT_BYTES = 127;

// Where a program finds one part of its key.
struct KeySource {
	enum class Kind {
		Comm,
		Pid,
		Tid,
		Cpu,
		Function, // of a probe's site; only the tool knows it
		Record,	  // a tracepoint's field
		Hit	  // two values of a probe's hit: a tag, which is odd for text, and the part
	};

	Kind kind{};
	Operand field = {};   // Record
	bool at_exit = false; // Record: the field is in the record of a system call's exit
	size_t tag_index = 0; // Hit
};

// What to count or time.
struct AggregatedSource {
	std::vector<KeySource> key;
	Expression filter; // on a tracepoint's record; may be empty
	bool filter_at_exit = false;
	bool retried = false; // see Aggregator::retry_program()

	// For the entry of a system call: whether the key or the filter reads a string of the
	// caller's, which may be in a page that is not resident yet.
	bool reads_user_strings() const;
};

struct KeyPart {
	uint64_t tag = 0;  // zero if it could not be read
	std::string bytes; // a number or text, and then zeros

	bool operator<(const KeyPart &other) const
	{
		return tag != other.tag ? tag < other.tag : bytes < other.bytes;
	}
};

struct Tally {
	uint64_t count = 0;
	uint64_t total_ns = 0;
	uint64_t max_ns = 0;
};

// One source's results so far.
struct Aggregate {
	// For each key, by the log2 of the duration. Hits that are only counted are all at 0.
	std::map<std::vector<KeyPart>, std::map<size_t, Tally>> tallies;
	uint64_t without_room = 0; // hits that came with a new key once the map was full
	uint64_t untimed = 0;	   // calls that began while too many were in progress
	// Hits that are in no tally because the filter needs memory that could not be read.
	// It includes those that await a retry, so it can fall.
	uint64_t unreadable = 0;
};

// One map in the kernel, and the programs that count hits or time calls into it.
// None of them hides a hit from other events. A `source` is an index into those given to create().
class Aggregator {
public:
	static Result<Aggregator> create(std::vector<AggregatedSource> sources, uint32_t capacity,
					 bool timing);

	// Tracepoint programs that are made from now on pass over all other tasks.
	void restrict_to(FollowedTasks tasks) { tasks_ = std::move(tasks); }

	Result<Fd> counting_program(size_t source, bpf_prog_type type) const;
	Result<Fd> entry_program(size_t source) const;
	Result<Fd> exit_program(size_t source) const;
	// A hit of a `retried` source whose strings cannot be read is put off until its system
	// call exits, by when the kernel has faulted them in. This program then counts or times
	// it. Attach it to the call's exit before any other program of the source.
	Result<Fd> retry_program(size_t source, bool timed) const;
	// For the raw tracepoint sched_process_exit, if a call may never return.
	Result<Fd> forgetting_program(size_t source) const;

	Result<std::vector<Aggregate>> read() const;

private:
	class Emitter;

	int last_word() const { return part_starts_.back(); }
	int key_bytes() const { return last_word() + 8; }

	std::vector<AggregatedSource> sources_;
	// A key is the source, then a tag and the bytes of each part, then a last word:
	// a call's start while it is in progress, and then the bucket of its duration.
	std::vector<int> part_starts_;
	std::optional<PidNamespace> own_namespace_; // unset in the initial one
	std::optional<FollowedTasks> tasks_;
	Fd tallies_;
	Fd calls_;     // in progress, by thread and source: a key, whose last word is the start
	Fd postponed_; // by thread and source: a PostponedHit
	Fd stacks_;    // an EvaluationStack for each program
	PerCpuValue losses_;
};

// Hits that a program missed because its CPU was running another. Zero before Linux 6.7.
uint64_t missed_hits(const Fd &program);

} // namespace nee

#endif
