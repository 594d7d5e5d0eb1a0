// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/unwind.hpp"

#include <algorithm>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/arch/x86_64/frame_layout.hpp"
#include "nee/image/elf_sections.hpp"

namespace nee {
namespace {

// Not canonical, so no real address falls within a file that is placed here.
constexpr uint64_t FILE_BASE = 1ULL << 60;
constexpr pid_t ANY_THREAD = 1;

using End = UnwoundStack::End;

// A zero frame pointer marks the root, except in code that was stopped using it.
End end_without_caller(const Frame &frame)
{
	return !frame.fp() && !frame.interrupted ? End::Root : End::Lost;
}

// libdw would do the same, but takes microseconds, and most of a runtime's frames are of this kind.
std::optional<End> follow_frame_pointer(Frame &frame, const StackDump &stack)
{
	const uint64_t callers_sp = frame.fp() + sizeof(arch::FrameRecord);
	arch::FrameRecord record;

	if (frame.fp() && !stack.read(frame.fp(), record))
		return End::OutOfDump;
	if (!frame.fp() || callers_sp <= frame.sp())
		return end_without_caller(frame);
	frame.registers[arch::INSTRUCTION_POINTER] = record.return_address;
	frame.registers[arch::FRAME_POINTER] = record.callers_frame_pointer;
	frame.registers[arch::STACK_POINTER] = callers_sp;
	frame.interrupted = false;
	return std::nullopt;
}

// Nearly every rule: the frame's address is a register plus a constant, and what is saved lies at
// fixed offsets from that. libdw would interpret the tables again for each frame.
struct SimpleRule {
	struct Place {
		size_t number; // of a register, as perf has it
		uint64_t offset;
	};

	Place base;
	uint64_t return_offset;
	std::vector<Place> saved;

	static std::optional<SimpleRule> of(Dwarf_Frame *row)
	{
		bool signal = false;
		const int return_column = dwarf_frame_info(row, nullptr, nullptr, &signal);
		Dwarf_Op room[3], *cfa, *ops;
		size_t count = 0;
		const auto is_at_offset = [&] {
			return count == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
			       ops[1].atom == DW_OP_plus_uconst;
		};

		if (signal || dwarf_frame_cfa(row, &cfa, &count) || count != 1 ||
		    cfa->atom != DW_OP_bregx ||
		    dwarf_frame_register(row, return_column, room, &ops, &count) || !is_at_offset())
			return std::nullopt;
		SimpleRule rule{{SIZE_MAX, cfa->number2}, ops[1].number, {}};

		for (const arch::Register &known : arch::REGISTERS) {
			if (known.dwarf == arch::NO_NUMBER || known.dwarf == return_column)
				continue;
			if (uint64_t(known.dwarf) == cfa->number)
				rule.base.number = known.number;
			if (dwarf_frame_register(row, known.dwarf, room, &ops, &count))
				return std::nullopt;
			if (known.number == arch::STACK_POINTER) {
				if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa ||
				    ops[1].atom != DW_OP_stack_value)
					return std::nullopt;
			} else if (is_at_offset()) {
				rule.saved.push_back({known.number, ops[1].number});
			} else if (count) {
				return std::nullopt;
			}
		}
		return rule.base.number == SIZE_MAX ? std::nullopt : std::optional(rule);
	}

	// In an epilogue, what has been popped is below the dump, and back in its register.
	std::optional<End> apply(Frame &frame, const StackDump &stack) const
	{
		const uint64_t address = frame.registers[base.number] + base.offset;
		uint64_t ip = 0;

		if (!stack.read(address + return_offset, ip))
			return End::OutOfDump;
		if (!ip)
			return End::Root;
		for (const Place &place : saved)
			stack.read(address + place.offset, frame.registers[place.number]);
		frame.registers[arch::INSTRUCTION_POINTER] = ip;
		frame.registers[arch::STACK_POINTER] = address;
		frame.interrupted = false;
		return std::nullopt;
	}
};

} // namespace

std::shared_ptr<const ElfImage> open_in_memory(std::string_view bytes, const char *name)
{
	Fd file(memfd_create(name, MFD_CLOEXEC));

	if (write(file.get(), bytes.data(), bytes.size()) != ssize_t(bytes.size()))
		return nullptr;
	auto elf = ElfImage::open(std::move(file), name, [](const std::string &path) -> Result<Fd> {
		return fail("%s is not needed", path.c_str());
	});

	if (!elf)
		return nullptr;
	// That closes the descriptor.
	(*elf)->keep_bytes();
	return *elf;
}

Frame Frame::from_perf_registers(const uint64_t *registers)
{
	Frame frame{};

	std::copy_n(registers, frame.registers.size(), frame.registers.begin());
	return frame;
}

// To libdw, a process that holds one file and whose one thread is the frame to unwind.
class Unwinder::File {
public:
	explicit File(std::shared_ptr<const ElfImage> elf) : elf_(std::move(elf))
	{
		static const Dwfl_Callbacks files = {find_elf, find_debug_file, nullptr, nullptr};
		static const Dwfl_Thread_Callbacks thread = {next_thread,   nullptr, read_memory,
							     set_registers, nullptr, nullptr};

		dwfl_.reset(dwfl_begin(&files));
		if (!dwfl_)
			return;
		module_ = dwfl_report_module(dwfl_.get(), elf_->path().c_str(), FILE_BASE,
					     2 * FILE_BASE);
		void **owner = nullptr;

		dwfl_report_end(dwfl_.get(), nullptr, nullptr);
		if (!dwfl_module_info(module_, &owner, nullptr, nullptr, nullptr, nullptr, nullptr,
				      nullptr))
			return;
		*owner = this;
		usable_ = dwfl_module_getelf(module_, &bias_) &&
			  dwfl_attach_state(dwfl_.get(), elf_->handle(), ANY_THREAD, &thread, this);
	}

	std::optional<End> step(Frame &frame, const StackDump &stack, uint64_t linked_address)
	{
		if (const Rule *rule = usable_ ? &rule_at(linked_address) : nullptr) {
			if (!rule->exists)
				return follow_frame_pointer(frame, stack);
			if (rule->simple)
				return rule->simple->apply(frame, stack);
		}
		frame_ = frame;
		frame_.registers[arch::INSTRUCTION_POINTER] = linked_address + bias_;
		stack_ = stack;
		frames_seen_ = 0;
		read_failed_ = false;
		const bool ended = usable_ && !dwfl_getthread_frames(dwfl_.get(), ANY_THREAD,
								     take_caller, this);

		if (frames_seen_ == 2) {
			frame = frame_;
			return std::nullopt;
		}
		// To libdw, a return address that cannot be read is the same as none.
		if (read_failed_)
			return End::OutOfDump;
		return ended ? End::Root : end_without_caller(frame);
	}

private:
	struct Rule {
		bool exists = false; // in .eh_frame or .debug_frame
		std::optional<SimpleRule> simple;
	};

	const Rule &rule_at(uint64_t linked_address)
	{
		const auto [known, added] = rules_.try_emplace(linked_address);
		Rule &rule = known->second;

		for (const auto table_of : {dwfl_module_eh_cfi, dwfl_module_dwarf_cfi}) {
			Dwarf_Addr bias = 0;
			Dwarf_CFI *table =
				added && !rule.exists ? table_of(module_, &bias) : nullptr;
			Dwarf_Frame *row = nullptr;

			if (table &&
			    !dwarf_cfi_addrframe(table, linked_address + bias_ - bias, &row))
				rule = {true, SimpleRule::of(row)};
			free(row);
		}
		return rule;
	}

	static File &of(void *context) { return *static_cast<File *>(context); }

	static int find_elf(Dwfl_Module *, void **owner, const char *, Dwarf_Addr, char **,
			    Elf **elf)
	{
		*elf = elf_begin(-1, ELF_C_READ_MMAP, of(*owner).elf_->handle());
		return -1;
	}

	static int find_debug_file(Dwfl_Module *, void **owner, const char *, Dwarf_Addr,
				   const char *, const char *, GElf_Word, char **)
	{
		File &file = of(*owner);

		// A second request is for the file that dwz shares, which holds no frames.
		if (std::exchange(file.debug_file_given_, true))
			return -1;
		const ElfImage *debug = file.elf_->debug_file();

		// libdw decompresses all of a file's DWARF before it looks for frames.
		if (!debug || !section_named(sections_of(debug->handle()), ".debug_frame"))
			return -1;
		return open(debug->path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	}

	static pid_t next_thread(Dwfl *, void *file, void **thread)
	{
		return std::exchange(*thread, file) ? 0 : ANY_THREAD;
	}

	static bool read_memory(Dwfl *, Dwarf_Addr address, Dwarf_Word *word, void *file)
	{
		const bool read = of(file).stack_.read(address, *word);

		of(file).read_failed_ |= !read;
		return read;
	}

	static bool set_registers(Dwfl_Thread *thread, void *file)
	{
		for (const arch::Register &known : arch::REGISTERS) {
			if (known.dwarf != arch::NO_NUMBER &&
			    !dwfl_thread_state_registers(thread, known.dwarf, 1,
							 &of(file).frame_.registers[known.number]))
				return false;
		}
		return true;
	}

	// A register with no rule keeps its value: libdw omits rbx from those that calls preserve.
	static int take_caller(Dwfl_Frame *state, void *file)
	{
		Frame &frame = of(file).frame_;

		if (!of(file).frames_seen_++)
			return DWARF_CB_OK;
		for (const arch::Register &known : arch::REGISTERS) {
			Dwarf_Word value;

			if (known.dwarf != arch::NO_NUMBER &&
			    !dwfl_frame_reg(state, known.dwarf, &value))
				frame.registers[known.number] = value;
		}
		dwfl_frame_pc(state, &frame.registers[arch::INSTRUCTION_POINTER],
			      &frame.interrupted);
		return DWARF_CB_ABORT;
	}

	std::shared_ptr<const ElfImage> elf_;
	std::unique_ptr<Dwfl, decltype(&dwfl_end)> dwfl_{nullptr, dwfl_end};
	Dwfl_Module *module_ = nullptr;
	Dwarf_Addr bias_ = 0;
	std::unordered_map<uint64_t, Rule> rules_;
	bool usable_ = false;
	bool debug_file_given_ = false;

	// The step in progress
	Frame frame_;
	StackDump stack_{};
	unsigned frames_seen_ = 0;
	bool read_failed_ = false;
};

Unwinder::Unwinder() = default;

Unwinder::~Unwinder() = default;

Unwinder::File &Unwinder::file_for(const std::shared_ptr<const ElfImage> &elf)
{
	auto &file = files_[elf.get()];

	if (!file)
		file = std::make_unique<File>(elf);
	return *file;
}

std::optional<End> Unwinder::step(Frame &frame, const StackDump &stack, const CodePlace &place)
{
	if (place.function_entry && frame.interrupted) {
		if (!stack.read(frame.sp(), frame.registers[arch::INSTRUCTION_POINTER]))
			return End::OutOfDump;
		frame.registers[arch::STACK_POINTER] += arch::RETURN_ADDRESS_BYTES;
		frame.interrupted = false;
		return std::nullopt;
	}
	if (place.elf)
		return file_for(place.elf).step(frame, stack, frame.address() - place.bias);
	return follow_frame_pointer(frame, stack);
}

UnwoundStack Unwinder::unwind(const Frame &innermost, const StackDump &stack, const Locator &locate,
			      const Stepper &own_step)
{
	UnwoundStack unwound{{innermost}, End::Lost};
	std::optional<CodePlace> place; // of the last frame, if it has been looked up

	while (unwound.frames.size() < MAX_FRAMES) {
		Frame &callee = unwound.frames.back(), caller = callee;
		std::optional<End> end;
		const bool stepped = own_step && own_step(caller, end);

		if (!stepped && !place)
			place = locate(callee.address());
		if (!stepped)
			end = step(caller, stack, place.value_or(CodePlace()));
		if (end) {
			unwound.end = *end;
			break;
		}
		if (caller.registers == callee.registers)
			break;
		// A signal handler returns to the first byte of a trampoline that made no call.
		callee.interrupted |= caller.interrupted;
		place = stepped ? std::nullopt : locate(caller.address());
		if (!place && !stepped)
			break;
		unwound.frames.push_back(caller);
	}
	return unwound;
}

std::shared_ptr<const ElfImage> open_vdso()
{
	auto header = reinterpret_cast<const Elf64_Ehdr *>(getauxval(AT_SYSINFO_EHDR));

	if (!header)
		return nullptr;
	const size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);

	return open_in_memory({reinterpret_cast<const char *>(header), size}, "[vdso]");
}

} // namespace nee
