/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_UNWIND_HPP
#define PERF_NEE_IMAGE_DWARF_UNWIND_HPP

#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/image/elf.hpp"

namespace nee {

struct Frame {
	arch::RegisterValues registers{};
	// It was stopped at ip(), as opposed to having made a call that returns there.
	bool interrupted = true;

	// From an array that is indexed by perf's numbers.
	static Frame from_perf_registers(const uint64_t *registers);
	uint64_t ip() const { return registers[arch::INSTRUCTION_POINTER]; }
	uint64_t sp() const { return registers[arch::STACK_POINTER]; }
	uint64_t fp() const { return registers[arch::FRAME_POINTER]; }
	// An address within the instruction that the frame is executing.
	uint64_t address() const { return ip() - !interrupted; }
};

// A copy of some of a thread's stack.
struct StackDump {
	uint64_t address;
	std::string_view bytes;

	// Fails unless the dump has all of it.
	template <typename T>
	bool read(uint64_t from, T &value) const
	{
		const uint64_t offset = from - address;

		if (offset > bytes.size() || bytes.size() - offset < sizeof(value))
			return false;
		memcpy(&value, bytes.data() + offset, sizeof(value));
		return true;
	}
};

// The frames of a stack as far as they could be found, and why there are no more.
struct UnwoundStack {
	enum class End {
		Root,	   // the last frame has no caller
		OutOfDump, // its caller is beyond the dump
		Lost	   // what stands for its caller is no code, or the stack is too deep
	};

	std::vector<Frame> frames; // innermost first, and never empty
	End end{};
};

// The code at some address.
struct CodePlace {
	std::shared_ptr<const ElfImage> elf; // without one, frame pointers are followed
	uint64_t bias = 0;		     // the address less the linked one
	bool function_entry = false;
};

// Unwinds with libdw, one frame at a time. libdw is shown each file once, at an
// address of our choosing, so what it has parsed serves every sample of every
// process, and it never has to guess where a file was loaded.
class Unwinder {
public:
	static constexpr size_t MAX_FRAMES = 4096;

	// Nothing if there is no code at the address.
	using Locator = std::function<std::optional<CodePlace>(uint64_t address)>;
	// Is offered each frame first. If it knows the code, it returns true, and either makes
	// the frame its caller's or says why there is none.
	using Stepper = std::function<bool(Frame &frame, std::optional<UnwoundStack::End> &end)>;

	Unwinder();
	~Unwinder();

	UnwoundStack unwind(const Frame &innermost, const StackDump &stack, const Locator &locate,
			    const Stepper &own_step = nullptr);

private:
	class File;

	// Replaces the frame with its caller's, or says why it cannot.
	std::optional<UnwoundStack::End> step(Frame &frame, const StackDump &stack,
					      const CodePlace &place);
	File &file_for(const std::shared_ptr<const ElfImage> &elf);

	std::unordered_map<const ElfImage *, std::unique_ptr<File>> files_;
};

// Null if it is not an ELF file.
std::shared_ptr<const ElfImage> open_in_memory(std::string_view bytes, const char *name);
// The vDSO that this kernel gives 64-bit processes; null if there is none.
std::shared_ptr<const ElfImage> open_vdso();

} // namespace nee

#endif
