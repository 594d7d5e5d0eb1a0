// SPDX-License-Identifier: GPL-2.0
#include "nee/target/injector.hpp"

#include <algorithm>
#include <csignal>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"
#include "nee/target/tracer.hpp"

namespace nee {
namespace {

using arch::InjectedCode;
using Type = StopRequest::Type;

constexpr uint64_t MEMFD_FLAGS = MFD_CLOEXEC | MFD_ALLOW_SEALING;
constexpr uint64_t ADVICE[] = {MADV_NOHUGEPAGE, MADV_WIPEONFORK};
constexpr size_t MOST_SEGMENTS = 64;
constexpr uint64_t FIRST_ERRNO = -4095ULL;

uint64_t protection(const MemoryRequest &request)
{
	return PROT_READ | (request.executable ? PROT_EXEC : PROT_WRITE);
}

uint64_t mapping_flags(const MemoryRequest &request)
{
	return (request.name ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) |
	       (request.populated ? MAP_POPULATE : 0) |
	       (request.replaces  ? MAP_FIXED
		: request.address ? MAP_FIXED_NOREPLACE
				  : 0);
}

// Whether the end of `text` lies past all that its file has there. `first` holds the headers.
bool has_slack(StoppedProcess &stopped, const Mapping &text, const Mapping &first)
{
	Elf64_Ehdr header = {};
	stopped.read(first.start, &header, sizeof(header));
	if (!starts_with({reinterpret_cast<char *>(header.e_ident), SELFMAG}, ELFMAG) ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > MOST_SEGMENTS)
		return false;
	const uint64_t end = text.offset + text.size(), slack = end - InjectedCode::SIZE;
	// Debuggers read the vDSO's section headers, which come last.
	if (!text.inode)
		return header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) <= slack;

	std::vector<Elf64_Phdr> segments(header.e_phnum);
	stopped.read(first.start + header.e_phoff, segments.data(),
		     segments.size() * sizeof(Elf64_Phdr));
	return std::any_of(segments.begin(), segments.end(), [&](const Elf64_Phdr &segment) {
		const uint64_t used = segment.p_offset + segment.p_memsz;
		return segment.p_type == PT_LOAD && segment.p_flags & PF_X && used <= slack &&
		       used > end - PAGE_BYTES;
	});
}

// A thread may not have finished with the code of a tracer that died.
bool is_in_use(StoppedProcess &stopped, const Range &slack)
{
	std::string bytes(slack.size(), '\0');
	stopped.read(slack.start, bytes.data(), bytes.size());
	if (!InjectedCode::is_in(bytes))
		return false;
	const Result<std::vector<uint64_t>> points = stopped.resume_points();
	return !points || std::any_of(points->begin(), points->end(),
				      [&](uint64_t point) { return slack.holds(point); });
}

} // namespace

Result<uint64_t> Injector::find_slack(const Process &process, StoppedProcess &stopped)
{
	const std::vector<Mapping> &all = process.mappings();
	// The vDSO is first choice, since it is no file's code, which other tools may be probing.
	for (const bool vdso : {true, false}) {
		for (auto text = all.rbegin(); text != all.rend(); ++text) {
			if (!text->executable || text->shared || text->writable ||
			    !(vdso ? text->path == "[vdso]" : text->inode != 0))
				continue;
			const auto first = std::find_if(text, all.rend(), [&](const Mapping &each) {
				return vdso || (each.same_file(*text) && !each.offset);
			});
			const Range slack{text->end - InjectedCode::SIZE, text->end};
			if (first != all.rend() && has_slack(stopped, *text, *first) &&
			    !is_in_use(stopped, slack))
				return slack.start;
		}
	}
	return fail("its code has no slack from which to make a system call");
}

Injector::Injector(StoppedProcess &stopped, const TracerSocket &tracer, const StopReply &original,
		   uint64_t slack, std::string_view text)
	: stopped_(stopped), tracer_(tracer), original_(original), slack_(slack),
	  code_(slack, original.registers, original.blocked, text)
{
}

Result<std::unique_ptr<Injector>> Injector::open(StoppedProcess &stopped,
						 const TracerSocket &tracer, pid_t tid,
						 uint64_t slack, std::string_view text)
{
	if (text.size() > InjectedCode::MOST_TEXT)
		return fail("the name of its memory is too long");
	const StopReply original = ask(tracer, {Type::Borrow, 0, tid});
	if (original.error)
		return Error{"none of its threads can make a system call just now", original.error};

	std::unique_ptr<Injector> injector(new Injector(stopped, tracer, original, slack, text));
	std::string replaced(InjectedCode::SIZE, '\0');
	replaced.resize(stopped.read(slack, replaced.data(), replaced.size()));
	NEE_CHECK(stopped.write(slack, injector->code_.bytes()));
	injector->replaced_ = std::move(replaced);
	return injector;
}

Injector::~Injector()
{
	if (!lost_ &&
	    !ask(tracer_, {Type::Restore, 0, tid(), 0, original_.blocked, registers()}).error)
		(void)stopped_.write(slack_, replaced_);
}

std::vector<FilteredCall> Injector::calls_to_unmap()
{
	return {{arch::SYS_MUNMAP},
		{arch::SYS_CLOSE},
		{arch::SYS_RT_SIGPROCMASK, {SIG_SETMASK, {}, 0, sizeof(uint64_t)}}};
}

std::vector<FilteredCall> Injector::calls_to_map(const MemoryRequest &request)
{
	std::vector<FilteredCall> calls = calls_to_unmap();
	calls.push_back({arch::SYS_MMAP, {{{}, {}, protection(request), mapping_flags(request)}}});
	if (request.name) {
		calls.push_back({arch::SYS_MEMFD_CREATE, {{{}, MEMFD_FLAGS}}});
	} else if (!request.executable) {
		for (const uint64_t advice : ADVICE)
			calls.push_back({arch::SYS_MADVISE, {{{}, {}, advice}}});
	}
	return calls;
}

Result<uint64_t> Injector::call(const char *name, long number, std::array<uint64_t, 4> arguments)
{
	const auto [first, second, third, fourth] = arguments;
	const user_regs_struct registers =
		code_.registers_for({number, {first, second, third, fourth, uint64_t(fd_)}});
	const StopReply reply =
		lost_ ? StopReply{ESRCH} : ask(tracer_, {Type::Call, 0, tid(), 0, 0, registers});
	lost_ = reply.error;
	if (lost_)
		return Error{format("its thread did not come back from %s", name), ESRCH};
	const uint64_t result = arch::system_call_result(reply.registers);
	if (result < FIRST_ERRNO)
		return result;
	errno = -int(result);
	return fail_errno("%s failed in it", name);
}

Result<Range> Injector::mmap(const MemoryRequest &request)
{
	const uint64_t start = NEE_TRY(
		call("mmap", arch::SYS_MMAP,
		     {request.address, request.size, protection(request), mapping_flags(request)}));
	return Range{start, start + ((request.size + PAGE_BYTES - 1) & -PAGE_BYTES)};
}

Result<Range> Injector::map_shared(const MemoryRequest &request)
{
	const Fd file(::open(format("/proc/%d/fd/%d", tid(), fd_).c_str(), O_RDWR | O_CLOEXEC));
	if (!file)
		return fail_errno("cannot open the memory that it shares");
	if (request.prepare)
		NEE_CHECK(request.prepare(file));
	return mmap(request);
}

Result<Range> Injector::map(const MemoryRequest &request)
{
	if (request.name) {
		fd_ = int(NEE_TRY(call("memfd_create", arch::SYS_MEMFD_CREATE,
				       {code_.text_address(), MEMFD_FLAGS})));
		Result<Range> range = map_shared(request);
		(void)call("close", arch::SYS_CLOSE, {});
		fd_ = -1;
		return range;
	}

	const auto range = NEE_TRY(mmap(request));
	if (request.executable)
		return range;
	for (const uint64_t advice : ADVICE) {
		const Result<uint64_t> advised =
			call("madvise", arch::SYS_MADVISE, {range.start, range.size(), advice});
		// A kernel without huge pages refuses the advice about them.
		if (!advised && advice != MADV_NOHUGEPAGE) {
			(void)unmap(range);
			return advised.error();
		}
	}
	return range;
}

Status Injector::unmap(const Range &range)
{
	NEE_CHECK(call("munmap", arch::SYS_MUNMAP, {range.start, range.size()}));
	return {};
}

} // namespace nee
