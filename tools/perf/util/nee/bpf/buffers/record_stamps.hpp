/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A record in a BPF ring buffer says neither when nor by whom it was written, so it could not be
 * put in order with a trace. A program's calls of the helpers that make records are therefore
 * sent to functions of ours, which ask for a little more room and put a RecordStamp at the end.
 * They also count the records that find no room.
 */
#ifndef PERF_NEE_BPF_BUFFERS_RECORD_STAMPS_HPP
#define PERF_NEE_BPF_BUFFERS_RECORD_STAMPS_HPP

#include <memory>

#include "nee/bpf/object.hpp"

namespace nee {

struct RecordStamp {
	uint64_t time; // CLOCK_MONOTONIC
	// The rest is zero if the program does not run for a task, as on a packet.
	int32_t tid;
	int32_t pid;
	char comm[16];
};

struct StampingProgram {
	Fd program;
	std::shared_ptr<const LoadedCode> code;
};

bool writes_ring_records(const LoadedCode &code);
// Loads a copy of a loaded program. `losses` is a PerCpuValue's map, of one word.
Result<StampingProgram> load_with_stamps(const BpfProgram &program, const Fd &losses);

} // namespace nee

#endif
