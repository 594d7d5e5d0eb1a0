/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_BUFFERS_OBJECT_BUFFERS_HPP
#define PERF_NEE_BPF_BUFFERS_OBJECT_BUFFERS_HPP

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "nee/bpf/object.hpp"
#include "nee/bpf/typed_value.hpp"

namespace nee {

struct BufferRecord {
	const std::string &buffer; // "bpf:MAP"
	uint64_t time;		   // CLOCK_MONOTONIC
	pid_t pid;		   // zero if it was not written for a task
	pid_t tid;
	std::string_view comm; // empty if unknown
	TypedValue value;      // always a Record
};

// The records that users' programs write to ring buffers and perf buffers, in order of time.
// Nothing wakes the tool for them: a program on the scheduler would then never let it sleep.
class ObjectBuffers {
public:
	using Handler = std::function<void(const BufferRecord &)>;
	using Warner = std::function<void(const std::string &)>;

	// Call it before the programs are attached.
	static Result<std::unique_ptr<ObjectBuffers>>
	open(const std::vector<std::shared_ptr<const BpfObject>> &objects, Warner warn);
	~ObjectBuffers();

	// Empties the kernel's buffers, as far as there is room. Call it every few milliseconds.
	void poll();
	// Hands over the records up to that time.
	void take_until(uint64_t time, const Handler &handler);
	// Once the programs have been detached.
	void take_rest(const Handler &handler);
	// Each buffer whose records are incomplete or out of order, and why.
	std::vector<std::pair<std::string, std::string>> marks() const;

private:
	struct Buffer;
	struct Waiting {
		Buffer *buffer;
		pid_t pid, tid;
		std::string comm, bytes;
	};

	explicit ObjectBuffers(Warner warn);
	Status add(const std::shared_ptr<const BpfObject> &object, const BpfMap &map);
	void keep(uint64_t time, Waiting record);
	bool is_full() const;
	TypedValue decode(Buffer &buffer, std::string bytes);

	Warner warn_;
	std::vector<std::unique_ptr<Buffer>> buffers_;
	std::multimap<uint64_t, Waiting> waiting_; // by time
	size_t waiting_bytes_ = 0;
	uint64_t polled_ = 0;
};

} // namespace nee

#endif
