// SPDX-License-Identifier: GPL-2.0
#include "nee/image/dwarf/unwind.hpp"

#include <asm/perf_regs.h>
#include <cstring>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

namespace nee {
namespace {

// Not canonical, so no real address falls within a file that is placed here.
constexpr uint64_t FILE_BASE = 1ULL << 60;
constexpr pid_t ANY_THREAD = 1;

bool read_word(const StackDump &stack, uint64_t address, uint64_t &word)
{
	uint64_t offset = address - stack.address;

	if (offset > stack.bytes.size() || stack.bytes.size() - offset < sizeof(word))
		return false;
	memcpy(&word, stack.bytes.data() + offset, sizeof(word));
	return true;
}

std::optional<Frame> pop_return_address(Frame frame, const StackDump &stack)
{
	if (!read_word(stack, frame.registers[Frame::SP], frame.registers[Frame::IP]))
		return std::nullopt;
	frame.registers[Frame::SP] += sizeof(uint64_t);
	frame.interrupted = false;
	return frame;
}

std::shared_ptr<const ElfImage> open_without_debug_file(Fd fd, const char *name)
{
	auto elf = ElfImage::open(std::move(fd), name, [](const std::string &path) -> Result<Fd> {
		return fail("%s is not needed", path.c_str());
	});

	return elf ? *elf : nullptr;
}

} // namespace

Frame Frame::from_perf_registers(const uint64_t *registers)
{
	static constexpr uint8_t PERF_NUMBERS[REGISTER_COUNT] = {
		PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,
		PERF_REG_X86_SI,  PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,
		PERF_REG_X86_R8,  PERF_REG_X86_R9,  PERF_REG_X86_R10, PERF_REG_X86_R11,
		PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14, PERF_REG_X86_R15,
		PERF_REG_X86_IP,
	};
	Frame frame{};

	for (size_t i = 0; i < REGISTER_COUNT; i++)
		frame.registers[i] = registers[PERF_NUMBERS[i]];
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
		Dwfl_Module *module = dwfl_report_module(dwfl_.get(), elf_->path().c_str(),
							 FILE_BASE, 2 * FILE_BASE);
		void **owner = nullptr;

		dwfl_report_end(dwfl_.get(), nullptr, nullptr);
		if (!dwfl_module_info(module, &owner, nullptr, nullptr, nullptr, nullptr, nullptr,
				      nullptr))
			return;
		*owner = this;
		usable_ = dwfl_module_getelf(module, &bias_) &&
			  dwfl_attach_state(dwfl_.get(), elf_->handle(), ANY_THREAD, &thread, this);
	}

	// With no `linked_address`, libdw finds no rule and follows the frame pointer.
	std::optional<Frame> step(const Frame &frame, const StackDump &stack,
				  std::optional<uint64_t> linked_address)
	{
		frame_ = frame;
		frame_.registers[Frame::IP] = linked_address ? *linked_address + bias_ : 1;
		stack_ = stack;
		frames_seen_ = 0;
		if (usable_)
			dwfl_getthread_frames(dwfl_.get(), ANY_THREAD, take_caller, this);
		return frames_seen_ == 2 ? std::optional(frame_) : std::nullopt;
	}

private:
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

		return debug ? open(debug->path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	}

	static pid_t next_thread(Dwfl *, void *file, void **thread)
	{
		return std::exchange(*thread, file) ? 0 : ANY_THREAD;
	}

	static bool read_memory(Dwfl *, Dwarf_Addr address, Dwarf_Word *word, void *file)
	{
		return read_word(of(file).stack_, address, *word);
	}

	static bool set_registers(Dwfl_Thread *thread, void *file)
	{
		return dwfl_thread_state_registers(thread, 0, Frame::REGISTER_COUNT,
						   of(file).frame_.registers.data());
	}

	// A register with no rule keeps its value: libdw omits rbx from those that calls preserve.
	static int take_caller(Dwfl_Frame *state, void *file)
	{
		Frame &frame = of(file).frame_;

		if (!of(file).frames_seen_++)
			return DWARF_CB_OK;
		for (unsigned i = 0; i < Frame::IP; i++) {
			Dwarf_Word value;

			if (!dwfl_frame_reg(state, i, &value))
				frame.registers[i] = value;
		}
		dwfl_frame_pc(state, &frame.registers[Frame::IP], &frame.interrupted);
		return DWARF_CB_ABORT;
	}

	std::shared_ptr<const ElfImage> elf_;
	std::unique_ptr<Dwfl, decltype(&dwfl_end)> dwfl_{nullptr, dwfl_end};
	Dwarf_Addr bias_ = 0;
	bool usable_ = false;
	bool debug_file_given_ = false;

	// The step in progress
	Frame frame_;
	StackDump stack_{};
	unsigned frames_seen_ = 0;
};

Unwinder::Unwinder()
	: self_(open_without_debug_file(Fd(open("/proc/self/exe", O_RDONLY | O_CLOEXEC)), "perf"))
{
}

Unwinder::~Unwinder() = default;

Unwinder::File &Unwinder::file_for(const std::shared_ptr<const ElfImage> &elf)
{
	auto &file = files_[elf.get()];

	if (!file)
		file = std::make_unique<File>(elf);
	return *file;
}

std::optional<Frame> Unwinder::caller_of(const Frame &frame, const StackDump &stack,
					 const CodePlace &place)
{
	if (place.function_entry && frame.interrupted)
		return pop_return_address(frame, stack);
	if (place.elf)
		return file_for(place.elf).step(frame, stack, frame.address() - place.bias);
	return self_ ? file_for(self_).step(frame, stack, std::nullopt) : std::nullopt;
}

void Unwinder::unwind(Frame frame, const StackDump &stack, const Locator &locate,
		      std::vector<uint64_t> &chain)
{
	std::optional<CodePlace> place = locate(frame.address());

	chain.push_back(frame.address());
	for (size_t depth = 1; depth < MAX_FRAMES; depth++) {
		auto caller = caller_of(frame, stack, place.value_or(CodePlace()));

		if (!caller || caller->registers == frame.registers)
			return;
		// A signal handler returns to the first byte of a trampoline that made no call.
		if (caller->interrupted)
			chain.back() = frame.registers[Frame::IP];
		frame = *caller;
		place = locate(frame.address());
		if (!place)
			return;
		chain.push_back(frame.address());
	}
}

std::shared_ptr<const ElfImage> open_vdso()
{
	auto header = reinterpret_cast<const Elf64_Ehdr *>(getauxval(AT_SYSINFO_EHDR));

	if (!header)
		return nullptr;
	Fd copy(memfd_create("vdso", MFD_CLOEXEC));
	ssize_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);

	if (write(copy.get(), header, size) != size)
		return nullptr;
	return open_without_debug_file(std::move(copy), "[vdso]");
}

} // namespace nee
