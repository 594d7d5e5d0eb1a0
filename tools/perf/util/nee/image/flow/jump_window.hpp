/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A jump probe writes a five-byte jump over a site, and its stub runs the instructions that
 * the jump displaced. Those instructions are its window. A WindowFinder gives a window only
 * where it can prove that nothing else enters, reads or patches those bytes.
 */
#ifndef PERF_NEE_IMAGE_FLOW_JUMP_WINDOW_HPP
#define PERF_NEE_IMAGE_FLOW_JUMP_WINDOW_HPP

#include <functional>
#include <string>

#include "nee/base/range.hpp"
#include "nee/base/result.hpp"

namespace nee {

constexpr size_t JUMP_BYTES = 5;
constexpr size_t SHORT_JUMP_BYTES = 2;
// A window starts nearer to its site than this.
constexpr uint64_t WINDOW_REACH = 96;

// Addresses are the process's. The range is whole instructions, and after one that control
// never passes, any padding that the jump covers. The bytes of a jump never cross a page.
struct JumpWindow : Range {
	std::string code; // what must be there
	// Unless it is zero, the window starts with a short jump to the real one, which is
	// written here, in padding that nothing runs.
	uint64_t relay = 0;
	std::string relay_code;
	// Another tool may put a uprobe on the first byte. The jump then lies within the first
	// instruction, which the kernel runs from the file. When the uprobe goes, the kernel writes
	// the file's byte back, so that byte is part of the jump where it can be.
	bool exposed = false;
	bool keeps_first_byte = false;

	// The instruction before which the hit is taken, in the window or just after it. It is the
	// site, or follows it without a branch, so that the site itself is left to uprobes. For an
	// exit with no room, it is in the epilogue that leads to the site without a branch.
	uint64_t point = 0;
	uint32_t pushed = 0;  // by how much the stack is deeper at the point than at the site
	uint32_t changed = 0; // what else differs there, as in arch::Effect

	uint32_t stack_room = UINT32_MAX; // bytes below the stack pointer that a stub may use
	Range spare = {}; // in an enclave: the executable bytes that its image does not use
	std::string before_spare = {}; // the image's last bytes, which must still be there
	bool unrun = false; // no thread can run it until the tool has released its runtime
};

struct WindowLimits {
	// Whether any of these bytes belong to another window, or to another back end's site.
	std::function<bool(const Range &)> is_taken;
	// The process has run before. A runtime may then have parked a task at any instruction.
	bool has_run = true;
	// The process has a shadow stack, so a call cannot be imitated by a push and a jump.
	bool shadow_stack = false;
	// It has memory in which it could run a copy of a function, and no notice would be given.
	bool may_copy_code = false;
	// In a file, a jump may cover the start of an instruction other than its first. Another
	// tool's uprobe or breakpoint at that bare address would then send a thread astray.
	bool may_span = false;
	// The caller knows the function, and that its runtime expects no fault there.
	bool expects_no_fault = false;
	// Only its tracer may write to its code, so a jump cannot make way for a debugger.
	bool stays_under_debugger = false;
	uint32_t needed = UINT32_MAX; // what the site reads, as in `changed`
	bool timed = false;	      // it matters when the hit is taken
};

struct LibraryOs;

class WindowFinder {
public:
	virtual ~WindowFinder() = default;

	// Fails, saying why, if no window is safe. It prefers one that leaves room for the windows
	// of the function's entry and exits, or else one that holds those sites as well. The
	// code is ETXTBSY if the program would copy whatever was written there.
	virtual Result<JumpWindow> find(uint64_t site, const WindowLimits &limits) const = 0;
	// The one that has loaded the code into an enclave, or null. Fails if that rules jumps out.
	virtual Result<const LibraryOs *> library_os() const { return nullptr; }
};

} // namespace nee

#endif
