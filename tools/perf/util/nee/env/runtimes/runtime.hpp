/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A Runtime holds all that we know of one JIT or virtual machine. The sources of
 * names (perf map, jitdump, GDB's list) are shared between runtimes, and say only
 * where a function was put; its Runtime says what may be done with it.
 *
 * A generated function belongs to the runtime in whose style its name is written.
 * One that no runtime recognises gets this base class, which assumes ordinary
 * compiled C. To add a runtime, derive from it in a file of its own, and list it in
 * known_runtimes.hpp.
 */
#ifndef PERF_NEE_ENV_RUNTIMES_RUNTIME_HPP
#define PERF_NEE_ENV_RUNTIMES_RUNTIME_HPP

#include <string>
#include <unordered_set>
#include <vector>

#include "nee/env/process_code.hpp"
#include "nee/image/flow/exits.hpp"
#include "nee/image/flow/jump_window.hpp"

namespace nee {

class FrameReader;

class Launch;
struct GeneratedFunction;

// The instruction that each call of a function passes once.
struct CallEntry {
	uint64_t address = 0; // zero if the code only takes over calls that began elsewhere
	// The stack pointer as it was at the first instruction; empty if it has not moved.
	Expression stack_position = {};
	Expression condition = {}; // unless empty, a hit is a call only if this is not zero
};

// A reason why the hits in a function may not be its calls.
struct Caveat {
	std::string cause;  // short, for the mark on the row
	std::string advice; // a line on how to get an exact count; may be empty
};

using Caveats = std::vector<Caveat>;

// What a runtime remembers of the earlier functions in one perf map or jitdump.
struct ListingHistory {
	CodeRef last;
	std::string pending;
	std::unordered_set<std::string> noted;
	std::shared_ptr<void> own; // anything else, of a type that only the runtime knows
};

// How a profile shows a generated function.
struct FunctionLabel {
	std::string name;	 // the same for every tier; empty if the function is anonymous
	std::string file = {};	 // of its source; empty if unknown
	unsigned first_line = 0; // where the function starts; zero if unknown
	unsigned line = 0;	 // of this frame, if the stored name tells it
	bool interpreted = false;
	bool inlined = false;
};

class Runtime {
public:
	using Names = std::vector<std::string>;

	virtual ~Runtime() = default;

	// Detection.

	// Whether a generated function's name is written in this runtime's style.
	virtual bool recognises(std::string_view) const { return false; }
	// The files that hold it, without directory, version or extension.
	virtual std::vector<std::string_view> files() const { return {}; }
	// Whether the process has mapped one of those.
	bool is_in(const Process &process) const;
	// What follows its code, if that is more than the shared sources; or null.
	virtual std::unique_ptr<Environment>
	follow(const std::shared_ptr<const RuntimeSetup> &) const
	{
		return nullptr;
	}

	// Sees each function that it lists, in order, and corrects what the source assumes:
	// that calls enter it, at its first byte.
	virtual void review(const Process &, CodeUnit &, ListingHistory &) const {}
	// Whether it may write over the end of the last function that it listed, which lives on.
	virtual bool overwrites_last_jump() const { return false; }
	// Whether it flushes its buffer before any code that is listed there can run.
	virtual bool lists_code_before_use() const { return false; }

	// How much too high the addresses of the lines in its jitdump are.
	virtual uint64_t jitdump_line_bias() const { return 0; }
	// Whether what it puts in GDB's list is for a reader of its own, and not ELF.
	virtual bool has_own_gdb_format() const { return false; }
	// Whether it lists one function as many pieces, which all have its name.
	virtual bool compiles_in_pieces() const { return false; }

	// Flags.

	// Sees every program that a launched command execs, and adds settings if it is its own.
	virtual void prepare(Launch &) const {}
	// For a process of it that has named no code: why, or what would make it, as a clause.
	virtual std::string how_to_publish(const ProcessCode &) const { return {}; }
	// For a function that has been armed; `late` if it could run before that.
	virtual Caveats caveats(const ProcessCode &, const CodeUnit &, bool /* late */) const
	{
		return {};
	}

	// For one that has died while it was armed.
	virtual Caveats caveats_at_death(const ProcessCode &, const CodeUnit &) const { return {}; }
	// If it has listed this to say that calls of any function may pass unseen, the cause.
	virtual std::string why_calls_go_unseen(const CodeUnit &) const { return {}; }

	// Names.

	// What a programmer would type for a function, the shortest last.
	virtual Names plain_names(std::string_view name) const;
	// From its name in a recording alone, since the process may have gone.
	virtual FunctionLabel label(std::string_view name) const;
	// Explains a name that is listed, but is not executable.
	virtual std::string why_data(std::string_view name) const;

	// Entries and exits. Addresses are the process's.

	// Whether the function is still in memory, by the runtime's own records. It is an
	// error if that cannot be known, and the function must then be left alone.
	virtual Result<bool> is_alive(const ProcessCode &, const CodeUnit &) const { return true; }
	// Whether it may move the function, and with it whatever a probe has written there.
	virtual bool may_move(const ProcessCode &, const CodeUnit &) const { return false; }
	// Whether the function leaves by its exits whenever it is suspended, and comes back through
	// its entry, whose condition then fails.
	virtual bool suspends(const ProcessCode &, const CodeUnit &) const { return false; }
	// Why a call may return without passing any version's exits; empty if none can.
	virtual std::string why_returns_are_missed(const CodeUnit &) const { return {}; }
	virtual Result<CallEntry> entry(const ProcessCode &code, const CodeUnit &function) const;
	virtual Result<Exits> exits(const ProcessCode &code, const CodeUnit &function) const;
	// Whether the exits that are tail calls pass an exception on, and so have no result.
	virtual bool throws_by_tail_calls() const { return false; }
	// Where a call can begin in one version of a function and end in another, a number that all
	// its versions share and that is no address of code. Otherwise zero.
	virtual uint64_t call_owner(const CodeUnit &) const { return 0; }

	// Where jumps can be written for these sites. A runtime that does not say gets none, and
	// code from no known runtime only those that move nothing which could be patched.
	virtual std::shared_ptr<const WindowFinder>
	windows(const ProcessCode &code, const CodeUnit &function,
		const std::vector<uint64_t> &sites) const;

	// Calling convention: whether arguments and results are where C has them.
	virtual bool follows_c_abi() const { return true; }
	// The function's parameters in order, as they are at the entry's site. $argN is the Nth.
	virtual Operands parameters(const ProcessCode &, const CodeUnit &,
				    uint64_t /* site */) const
	{
		return {};
	}
	// Its result at the site of an exit, as an operand called "retval"; or nothing.
	virtual Operands result(const ProcessCode &, const CodeUnit &, uint64_t /* site */) const
	{
		return {};
	}

	// Frames: whether the function is known to keep a chain of frame pointers.
	virtual bool keeps_frame_pointers(const ProcessCode &, const CodeUnit &) const
	{
		return false;
	}
	// What finds the frames of a process that has loaded this ELF file; or null.
	virtual std::shared_ptr<FrameReader> read_frames(const CodeRef &) const { return nullptr; }
	// How much of the stack that reader needs in each sample; zero if the usual will do.
	virtual uint32_t stack_bytes() const { return 0; }
	// Whether a command is likely to run it, by its file's path and first bytes. The size of
	// samples is chosen before the command starts.
	virtual bool may_be_started_by(std::string_view /* path */, std::string_view) const
	{
		return false;
	}
	// Unwind rules for a function whose source gave none, as in FunctionCopy; or empty.
	virtual std::string eh_frame_for(std::string_view /* code */) const { return {}; }
	// If its code runs in the frame of an interpreter that has jumped to it, the linked address
	// of that jump in this one of its files(), whose unwind rules then hold. Otherwise zero.
	virtual uint64_t interpreters_jump(const ElfImage &) const { return 0; }
};

// For a generated function, which is a unit whose source has no ELF file.
const Runtime &runtime_of(std::string_view name);
const Runtime &runtime_of(const CodeUnit &function);

// Whether the file is among the files() of any runtime.
bool holds_runtime(std::string_view path);

// A function as it is now, with the strictest rules, for a runtime's windows() to relax.
GeneratedFunction generated_function(const ProcessCode &code, const CodeUnit &function);

// The same as runtime_of(name).plain_names(name).
Runtime::Names generated_plain_names(std::string_view name);

// Whether @IMAGE can choose a source of generated functions, or is empty.
bool may_choose_generated_code(std::string_view image);

// What makes the process's runtime name its code. Empty if it has named some
// already, or if it is no runtime that we know.
std::string how_to_publish(const ProcessCode &code);
// The same for a recording, whose frames a FrameReader may name without help.
std::string how_to_name_samples(const ProcessCode &code);

} // namespace nee

#endif
