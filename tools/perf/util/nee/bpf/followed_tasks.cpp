// SPDX-License-Identifier: GPL-2.0
/*
 * A tracepoint's program runs in every task, so it must tell the target's own. A BPF array has
 * one byte, a mark, for each possible process id, and a program on fork copies the parent's mark
 * to the child. So the array cannot fill up, and an id that is reused needs no clearing.
 */
#include "nee/bpf/followed_tasks.hpp"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "nee/base/text.hpp"
#include "nee/bpf/expression.hpp"

namespace nee {
namespace {

constexpr int PID_BITS = 22;
constexpr int ROW_BITS = 12;
constexpr int KERNEL_MINOR_BITS = 20;
constexpr int16_t SCRATCH = -8;
constexpr uint64_t INITIAL_NAMESPACE = 0xeffffffc; // the kernel's PROC_PID_INIT_INO

Result<pid_t> innermost_id(pid_t pid)
{
	const std::string status = NEE_TRY(read_file(format("/proc/%d/status", pid)));
	for (std::string_view rest = status; !rest.empty();) {
		const std::string_view line = take_line(rest);
		if (starts_with(line, "NStgid:"))
			return pid_t(parse_number(line.substr(line.rfind('\t') + 1)).value_or(0));
	}
	return pid;
}

} // namespace

Result<PidNamespace> PidNamespace::of(const std::string &process)
{
	const std::string path = "/proc/" + process + "/ns/pid";
	struct stat file;
	if (stat(path.c_str(), &file))
		return fail_errno("%s", path.c_str());
	return PidNamespace{major(file.st_dev) << KERNEL_MINOR_BITS | minor(file.st_dev),
			    file.st_ino};
}

bool PidNamespace::is_initial() const
{
	return inode == INITIAL_NAMESPACE;
}

void PidNamespace::emit_ids(Assembler &code, Assembler::Label elsewhere) const
{
	code.load_constant(R1, device);
	code.load_constant(R2, inode);
	code.load_address(R3, FRAME, SCRATCH);
	code.compute(BPF_MOV, R4, sizeof(bpf_pidns_info));
	code.call(BPF_FUNC_get_ns_current_pid_tgid);
	code.jump_if(BPF_JNE, R0, 0, elsewhere);
	code.load(R0, FRAME, SCRATCH);
}

Result<Fd> attach_to_tracepoint(const Fd &program, uint64_t id)
{
	perf_event_attr attr = {};
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_TRACEPOINT;
	attr.config = id;
	attr.disabled = 1;
	Fd event = open_perf_event(attr, 0);
	if (!event || ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program.get()))
		return fail_errno("cannot attach a BPF program");
	return event;
}

Result<FollowedTasks> FollowedTasks::open(pid_t pid, bool from_exec,
					  const std::optional<Forks> &forks)
{
	FollowedTasks tasks;
	tasks.namespace_ = NEE_TRY(PidNamespace::of(std::to_string(pid)));
	tasks.roots_ = {NEE_TRY(innermost_id(pid))};
	tasks.from_exec_ = from_exec;
	tasks.marks_ =
		NEE_TRY(create_bpf_map(BPF_MAP_TYPE_ARRAY, "nee_followed", sizeof(uint32_t),
				       1 << ROW_BITS, 1 << (PID_BITS - ROW_BITS), BPF_F_MMAPABLE));
	if (from_exec)
		NEE_CHECK(tasks.follow_exec());
	if (!forks)
		return tasks;

	const bool sees_all_ids = NEE_TRY(PidNamespace::of("self")).is_initial();
	if (!from_exec && !sees_all_ids)
		tasks.add_roots(forks->existing());
	NEE_CHECK(tasks.follow_forks(*forks));
	if (!from_exec && sees_all_ids)
		NEE_CHECK(tasks.mark(forks->existing()));
	return tasks;
}

// Only those that are in the root's namespace can be recognised.
void FollowedTasks::add_roots(const std::vector<pid_t> &pids)
{
	for (size_t index = 1; index < pids.size(); index++) {
		const Result<PidNamespace> own = PidNamespace::of(std::to_string(pids[index]));
		const Result<pid_t> id = innermost_id(pids[index]);
		if (own && id && own->inode == namespace_.inode)
			roots_.push_back(*id);
	}
}

// An update by system call would write a whole row, and could undo the mark of a new child.
Status FollowedTasks::mark(const std::vector<pid_t> &pids) const
{
	void *marks =
		mmap(nullptr, 1 << PID_BITS, PROT_READ | PROT_WRITE, MAP_SHARED, marks_.get(), 0);
	if (marks == MAP_FAILED)
		return fail_errno("cannot map a BPF map");
	for (const pid_t pid : pids)
		static_cast<volatile uint8_t *>(marks)[pid] = 1;
	munmap(marks, 1 << PID_BITS);
	return {};
}

// Marks are indexed by ids in the initial pid namespace, which the tool may not be able to see.
// So the root process is recognised by its id in its own namespace instead.
void FollowedTasks::emit_root_check(Assembler &code, Assembler::Label otherwise) const
{
	namespace_.emit_ids(code, otherwise);
	code.compute(BPF_RSH, R0, 32);
	const Assembler::Label found = code.new_label();
	for (const pid_t root : roots_)
		code.jump_if(BPF_JEQ, R0, root, found);
	code.jump(otherwise);
	code.place(found);
}

// Turns the id in r0 into the address of its mark.
void FollowedTasks::emit_find_mark(Assembler &code, Assembler::Label otherwise) const
{
	code.combine(BPF_MOV, BPF_REG_7, R0);
	code.compute(BPF_AND, BPF_REG_7, (1 << ROW_BITS) - 1);
	code.compute(BPF_RSH, R0, ROW_BITS);
	code.store(FRAME, SCRATCH, R0);
	code.load_map(R1, marks_);
	code.load_address(R2, FRAME, SCRATCH);
	code.call(BPF_FUNC_map_lookup_elem);
	code.jump_if(BPF_JEQ, R0, 0, otherwise);
	code.combine(BPF_ADD, R0, BPF_REG_7);
}

void FollowedTasks::emit_find_own_mark(Assembler &code, Assembler::Label otherwise) const
{
	code.call(BPF_FUNC_get_current_pid_tgid);
	code.compute(BPF_RSH, R0, 32);
	emit_find_mark(code, otherwise);
}

void FollowedTasks::emit_check(Assembler &code, Assembler::Label stranger) const
{
	const Assembler::Label followed = code.new_label();
	emit_find_own_mark(code, stranger);
	code.load(R0, R0, 0, BPF_B);
	code.jump_if(BPF_JNE, R0, 0, followed);
	if (from_exec_)
		code.jump(stranger);
	else
		emit_root_check(code, stranger);
	code.place(followed);
}

// Marks the root at task_rename. exec passes that just after it enables perf's events, so
// counting starts at the same point as in perf stat.
Status FollowedTasks::follow_exec()
{
	Assembler code;
	const Assembler::Label done = code.new_label();
	emit_root_check(code, done);
	emit_find_own_mark(code, done);
	code.store_constant(R0, 0, 1, BPF_B);
	code.place(done);
	code.return_value(0);

	const Fd program = NEE_TRY(code.load_program("nee_exec", {BPF_PROG_TYPE_RAW_TRACEPOINT}));
	links_.push_back(NEE_TRY(attach_program(program, "task_rename")));
	return {};
}

Status FollowedTasks::follow_forks(const Forks &forks)
{
	Assembler code;
	const Assembler::Label mark = code.new_label(), done = code.new_label();
	code.combine(BPF_MOV, CONTEXT_REGISTER, R1);
	code.compute(BPF_MOV, BPF_REG_8, 0);
	emit_check(code, mark);
	code.compute(BPF_MOV, BPF_REG_8, 1);
	code.place(mark);
	// One field is little work for the verifier, so the program's own stack will do.
	ExpressionTranslator(code, ExpressionTranslator::Context::Record, FRAME,
			     -int(sizeof(EvaluationStack)))
		.evaluate(forks.child, R0, done);
	emit_find_mark(code, done);
	code.store(R0, 0, BPF_REG_8, BPF_B);
	code.place(done);
	code.return_value(1);

	const Fd program = NEE_TRY(code.load_program("nee_fork", {BPF_PROG_TYPE_TRACEPOINT}));
	links_.push_back(NEE_TRY(attach_to_tracepoint(program, forks.id)));
	return {};
}

} // namespace nee
