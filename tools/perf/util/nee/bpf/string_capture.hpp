/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A system call's tracepoint has only the addresses of its strings. A program on the same
 * tracepoint copies the strings to a ring buffer, just before perf takes its sample.
 *
 * The program cannot fault a page in. If a string is not resident, it is read once the call
 * itself has brought it in, and is sent with the time of the call's entry.
 */
#ifndef PERF_NEE_BPF_STRING_CAPTURE_HPP
#define PERF_NEE_BPF_STRING_CAPTURE_HPP

#include <climits>
#include <functional>
#include <memory>
#include <optional>

#include "nee/bpf/followed_tasks.hpp"

struct ring_buffer;

namespace nee {

constexpr uint32_t MAX_CAPTURED_BYTES = PATH_MAX;

struct CapturedString {
	uint64_t time;	 // CLOCK_MONOTONIC, at the call's entry
	pid_t tid;	 // in the initial namespace, as in a tracepoint's common_pid
	uint32_t offset; // of its address in the tracepoint's record
	std::optional<std::string_view> text; // unset if it cannot be read
	bool postponed = false;		      // and so it will come again
};

class StringCapture {
public:
	// A tracepoint at which strings that were not resident are tried again.
	struct SecondTry {
		uint64_t id;
		// For an exec, which leaves the caller's memory behind: the address of the
		// kernel's own copy of the call's only string.
		Expression copy = {};
	};
	struct Call {
		uint64_t id;
		std::vector<uint32_t> offsets;
		std::vector<SecondTry> second_tries;
		bool only_late = false; // a string that can be read at the entry is not sent
	};
	using Handler = std::function<void(const CapturedString &)>;

	// Without `tasks`, it is for the whole system.
	static Result<std::unique_ptr<StringCapture>> open(std::optional<FollowedTasks> tasks,
							   Handler handler);
	StringCapture(const StringCapture &) = delete;
	StringCapture &operator=(const StringCapture &) = delete;
	~StringCapture();

	Status add(const Call &call);
	void poll();
	// Strings that found no room in the ring.
	uint64_t lost() const;

private:
	class Emitter;

	StringCapture() = default;
	static int take(void *context, void *data, size_t size);

	std::optional<FollowedTasks> tasks_;
	Handler handler_;
	Fd ring_, scratch_, postponed_;
	PerCpuValue losses_;
	ring_buffer *reader_ = nullptr;
	std::vector<Fd> links_;
};

} // namespace nee

#endif
