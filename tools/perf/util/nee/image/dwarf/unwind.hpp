/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_IMAGE_DWARF_UNWIND_HPP
#define PERF_NEE_IMAGE_DWARF_UNWIND_HPP

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nee/image/elf.hpp"

namespace nee {

struct Frame {
	// DWARF's numbers for x86-64.
	enum Register {
		BP = 6,
		SP = 7,
		IP = 16,
		REGISTER_COUNT
	};

	std::array<uint64_t, REGISTER_COUNT> registers{};
	// It was stopped at IP, as opposed to having made a call that returns there.
	bool interrupted = true;

	// From an array that is indexed by PERF_REG_X86_*.
	static Frame from_perf_registers(const uint64_t *registers);
	// An address within the instruction that the frame is executing.
	uint64_t address() const { return registers[IP] - !interrupted; }
};

// A copy of some of a thread's stack.
struct StackDump {
	uint64_t address;
	std::string_view bytes;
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

	Unwinder();
	~Unwinder();

	// Appends the address() of the frame and of its callers, as far as the dump reaches.
	void unwind(Frame frame, const StackDump &stack, const Locator &locate,
		    std::vector<uint64_t> &chain);
	std::optional<Frame> caller_of(const Frame &frame, const StackDump &stack,
				       const CodePlace &place);

private:
	class File;

	File &file_for(const std::shared_ptr<const ElfImage> &elf);

	std::shared_ptr<const ElfImage> self_; // tells libdw the architecture of code with no file
	std::unordered_map<const ElfImage *, std::unique_ptr<File>> files_;
};

// The vDSO that this kernel gives 64-bit processes; null if there is none.
std::shared_ptr<const ElfImage> open_vdso();

} // namespace nee

#endif
