// SPDX-License-Identifier: GPL-2.0
// A uprobe event cannot be inherited: the copy would look for its path in the target's
// memory, and fail the clone. BPF on a uprobe runs in every thread, so BPF does the counting.
#include "nee/backend/uprobe/uprobes.hpp"

#include <algorithm>
#include <atomic>
#include <bpf/bpf.h>
#include <cerrno>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>

#include "nee/arch/x86_64/branch_scan.hpp"
#include "nee/arch/x86_64/instructions.hpp"
#include "nee/arch/x86_64/kernel_interface.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/backend/diagnosis.hpp"
#include "nee/base/text.hpp"
#include "nee/env/mapped_files.hpp"
#include "nee/expr/statements.hpp"
#include "nee/target/stopped_process.hpp"

namespace nee {
namespace {

constexpr int SEMAPHORE_SHIFT = 32;
constexpr int KERNEL_ENOTSUPP = 524;

// The distribution's libbpf and headers may be older than this kind of link.
constexpr auto UPROBE_MULTI = bpf_attach_type(48);

// The link_create of a union bpf_attr.
struct LinkRequest {
	int32_t program = 0, target = 0;
	uint32_t attach_type = UPROBE_MULTI, link_flags = 0;
	const char *path = nullptr;
	const uint64_t *offsets = nullptr, *semaphores = nullptr, *cookies = nullptr;
	uint32_t count = 0, flags = 0;
	int32_t pid = 0, unused = 0;
};

constexpr ProgramKind FOR_EVENT = {BPF_PROG_TYPE_KPROBE};
constexpr ProgramKind FOR_LINK = {BPF_PROG_TYPE_KPROBE, UPROBE_MULTI};

// Each close waits for grace periods, while the target may be waiting for us.
class BackgroundCloser {
public:
	void close(std::vector<Fd> links)
	{
		closing_++;
		std::thread([this, links = std::move(links)]() mutable {
			links.clear();
			closing_--;
		}).detach();
	}

	// Our exit would kill a thread in mid-close, and Linux then leaves the breakpoint in.
	~BackgroundCloser()
	{
		while (closing_ && getpid() == owner_)
			std::this_thread::sleep_for(std::chrono::milliseconds(1));
	}

private:
	std::atomic<int> closing_ = 0;
	const pid_t owner_ = getpid(); // a forked child has none of the threads
} closer;

Error refused()
{
	const int code = errno;
	if (code == KERNEL_ENOTSUPP || code == EOPNOTSUPP || code == ENOEXEC)
		return {"uprobes do not support its instruction", EOPNOTSUPP};
	if (code == EACCES || code == EPERM)
		return {"uprobes need root", EACCES};
	return fail_errno("the kernel refused a uprobe");
}

Fd create_link(const Fd &program, pid_t pid, const std::string &path,
	       const std::vector<Uprobes::Point> &points)
{
	std::vector<uint64_t> offsets, semaphores, rows;
	for (const Uprobes::Point &point : points) {
		offsets.push_back(point.offset);
		semaphores.push_back(point.semaphore);
		rows.push_back(point.row);
	}
	LinkRequest request;
	request.program = program.get();
	request.path = path.c_str();
	request.offsets = offsets.data();
	request.semaphores = semaphores.data();
	request.cookies = rows.data();
	request.count = points.size();
	request.pid = pid;
	return Fd(int(syscall(arch::BPF_SYSTEM_CALL, BPF_LINK_CREATE, &request, sizeof(request))));
}

// The first kernels to have them ran the program in one thread only. The change
// that mended that also made a negative pid invalid.
bool links_serve_all_threads(SitePrograms &programs)
{
	static const bool answer = [&] {
		const Result<Fd> program = programs.load({FOR_LINK, {}, 0});
		const auto error_for = [&](pid_t pid) {
			return create_link(*program, pid, "/", {{}}) ? 0 : errno;
		};
		return program && error_for(0) == EBADF && error_for(-1) == EINVAL;
	}();
	return answer;
}

Result<Fd> attach_through_event(const Fd &program, pid_t tid, const std::string &path,
				const Uprobes::Point &point)
{
	const auto type = pmu_type("uprobe");
	if (!type)
		return fail("this kernel has no uprobe events");

	perf_event_attr attr = {};
	attr.size = sizeof(attr);
	attr.type = *type;
	attr.config = point.semaphore << SEMAPHORE_SHIFT;
	attr.uprobe_path = reinterpret_cast<uintptr_t>(path.c_str());
	attr.probe_offset = point.offset;
	const Fd event = open_perf_event(attr, tid);
	if (!event)
		return refused();

	bpf_link_create_opts options = {};
	options.sz = sizeof(options);
	options.perf_event.bpf_cookie = point.row;
	return bpf_descriptor(bpf_link_create(program.get(), event.get(), BPF_PERF_EVENT, &options),
			      "attach BPF to a uprobe");
}

} // namespace

Result<ProbedFile> ProbedFile::open(const Process &process, const Mapping &mapping)
{
	ProbedFile file;
	file.mapping_ = mapping;
	file.file_ = NEE_TRY(process.open_mapped(mapping));
	file.opener_ = process.opener();
	return file;
}

std::string ProbedFile::path() const
{
	return format("/proc/self/fd/%d", file_.get());
}

uint64_t ProbedFile::offset_of(uint64_t address) const
{
	return address - mapping_.start + mapping_.offset;
}

std::string ProbedFile::bytes_at(uint64_t address) const
{
	std::string bytes(std::min(MAX_INSTRUCTION_BYTES, mapping_.end - address), '\0');
	const ssize_t size =
		pread(file_.get(), bytes.data(), bytes.size(), off_t(offset_of(address)));
	bytes.resize(std::max<ssize_t>(size, 0));
	return bytes;
}

bool ProbedFile::looks_like_entry(uint64_t address) const
{
	return arch::kernel_sees_entry(bytes_at(address));
}

Status ProbedFile::check_unchanged(const Process &process, uint64_t address) const
{
	const std::string original = bytes_at(address);
	// Linux 6.12 takes some AVX instructions for branches, and so would skip them.
	if (is_mistaken_for_branch(original))
		return Error{"uprobes do not support its instruction", EOPNOTSUPP};
	const std::string now = process.read({address, address + original.size()});
	// The breakpoints may be the uprobes of another tool, which can share a site.
	const auto same = [](char was, char is) { return is == was || is == arch::BREAKPOINT; };
	if (original.empty() ||
	    !std::equal(original.begin(), original.end(), now.begin(), now.end(), same))
		return fail("a uprobe needs the code to be as its file has it");
	return {};
}

Result<uint64_t> ProbedFile::semaphore_offset(uint64_t semaphore) const
{
	if (!elf_)
		elf_ = NEE_TRY(
			ElfImage::open(NEE_TRY(open_regular(path())), mapping_.path, opener_));
	// The data need not be mapped yet.
	const auto bias = bias_of(*elf_, mapping_);
	for (const Segment &segment : elf_->segments()) {
		if (bias && semaphore - *bias - segment.address < segment.file_size)
			return semaphore - *bias - segment.address + segment.offset;
	}
	return fail("a uprobe needs the semaphore to be in the same file");
}

Result<std::shared_ptr<Uprobes>> Uprobes::plant(const Process &process, const ProbedFile &file,
						const std::vector<Point> &points,
						const Expression &statements,
						SitePrograms &programs)
{
	auto planted = std::make_shared<Uprobes>();
	// One link holds them all, but it finds the address space through the first thread.
	const bool one_link = process.live_thread() == process.pid() &&
			      !programs.makes_tail_calls() && links_serve_all_threads(programs);
	SiteProgram source{one_link ? FOR_LINK : FOR_EVENT, statements, std::nullopt};
	planted->thread_ = one_link ? 0 : process.live_thread();

	const auto attach = [&]() -> Status {
		const Fd program = NEE_TRY(programs.load(source));
		if (one_link) {
			Fd link = create_link(program, process.pid(), file.path(), points);
			if (!link)
				return refused();
			planted->links_.push_back(std::move(link));
			return {};
		}
		for (const Point &point : points)
			planted->links_.push_back(NEE_TRY(attach_through_event(
				program, process.live_thread(), file.path(), point)));
		return {};
	};
	NEE_CHECK(attach());

	// The last to be attached runs first. Without it, a page that is not resident is unknown.
	source.pager = source.kind.sleeps = true;
	if (reads_memory(statements))
		(void)attach();
	return planted;
}

Uprobes::~Uprobes()
{
	if (!links_.empty())
		closer.close(std::move(links_));
}

void ReplacedBytes::note(const Process &process, const ProbedFile &file, uint64_t address)
{
	const uint64_t offset = file.offset_of(address);
	const std::string original = file.bytes_at(address).substr(0, arch::CALL_BYTES);
	for (const Mapping &mapping : process.mappings()) {
		if (mapping.same_file(file.mapping()) && offset - mapping.offset < mapping.size())
			originals_[process.pid()][mapping.start + offset - mapping.offset] =
				original;
	}
}

void ReplacedBytes::restore(pid_t pid, uint64_t address, char *bytes, size_t size) const
{
	const auto process = originals_.find(pid);
	if (process == originals_.end())
		return;
	const auto end = process->second.lower_bound(address + size);
	for (auto site = process->second.lower_bound(address); site != end; ++site) {
		const size_t at = site->first - address;
		if (bytes[at] == arch::BREAKPOINT || bytes[at] == arch::CALL_OPCODE)
			site->second.copy(bytes + at,
					  bytes[at] == arch::BREAKPOINT ? 1 : size - at);
	}
}

// The kernel takes a uprobe out of its file's mappings only, and would answer the breakpoint
// in a copy with SIGTRAP.
void ReplacedBytes::heal_copy(const Process &process, uint64_t address) const
{
	const auto sites = originals_.find(process.pid());
	if (sites == originals_.end() || !sites->second.count(address))
		return;
	const std::string &original = sites->second.at(address);
	std::string now(original.size(), '\0');
	read_memory(process.live_thread(), address, now.data(), now.size());
	if (!starts_with(now, {&arch::BREAKPOINT, 1}))
		return;
	// Other code may have been mapped there, and have an int3 of its own.
	restore(process.pid(), address, now.data(), now.size());
	if (now == original)
		(void)write_code(process, address, original.substr(0, 1));
}

} // namespace nee
