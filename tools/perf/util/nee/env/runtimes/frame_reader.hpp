/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A FrameReader finds the frames that only a runtime's own tables explain: those without unwind
 * rules, those of functions that were inlined, and those that an interpreter runs.
 *
 * A recording is finished when its processes may be gone, so a reader sees each sample twice.
 * The first time is some milliseconds after it was taken, and the reader then copies from the
 * process what it will need. The second time it has only those copies.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_FRAME_READER_HPP
#define PERF_NEE_ENV_RUNTIMES_FRAME_READER_HPP

#include <string>
#include <vector>

#include "nee/image/dwarf/unwind.hpp"
#include "nee/target/process.hpp"

namespace nee {

// The user-mode part of a sample.
struct SampledStack {
	pid_t tid = 0;
	uint64_t time = 0; // by CLOCK_MONOTONIC
	Frame innermost{}; // without a dump, only its ip() is known, which may be zero
	StackDump dump{};  // may be empty
	// What the kernel found by following frame pointers. Only for preview().
	std::vector<uint64_t> chain = {};
};

// A function as its programmer knows it. Those with the same name and file are shown as one.
struct SourceFunction {
	std::string name;
	std::string file = {}; // empty if unknown
};

// One frame as the recording will show it.
struct ShownFrame {
	// Null for the machine code itself, under its own name. Or else it must stay where it is
	// until the reader is destroyed or told to forget.
	const SourceFunction *function = nullptr;
	uint32_t line = 0; // zero if unknown
};

class FrameReader {
public:
	enum class Step {
		Declined,  // the code's unwind rules or the frame pointer are to be used
		Done,	   // the frame is now its caller's
		Root,	   // it has no caller
		OutOfDump, // its caller is beyond the dump
		Unseen,	   // its caller's code may have been replaced before it was read
		Lost
	};

	virtual ~FrameReader() = default;

	// How much of the stack it needs to name a sample that is recorded without its callers.
	virtual uint32_t top_bytes() const { return 0; }

	// While the process lives. Samples come in batches, and not quite in order of time.

	virtual void preview(const Process &process, const SampledStack &sample) = 0;
	// Called a hundred times a second, even if the batch was empty.
	virtual void end_batch(const Process &) {}
	// No sample from before this time will be asked about.
	virtual void forget_before(uint64_t) {}

	// As the recording is finished. These are asked about every frame, in whatever code it is.

	virtual Step step(const SampledStack &, Frame &) { return Step::Declined; }
	// Appends what stands for the frame, innermost first, or returns false to leave it as it
	// is. To append nothing hides it. A frame beyond the dump has only its ip().
	virtual bool describe(const SampledStack &sample, const Frame &frame,
			      std::vector<ShownFrame> &shown) = 0;
	// If not, the kernel's chain is not followed beyond that code.
	virtual bool may_keep_frame_pointer(uint64_t /* address */) const { return true; }
	// What the user should be told; usually empty.
	virtual std::string warning() const { return {}; }
};

} // namespace nee

#endif
