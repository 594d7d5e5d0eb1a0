/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BPF_FOLLOWED_TASKS_HPP
#define PERF_NEE_BPF_FOLLOWED_TASKS_HPP

#include <optional>
#include <vector>

#include "nee/bpf/assembler.hpp"
#include "nee/expr/operand.hpp"
#include "nee/target/threads.hpp"

namespace nee {

struct PidNamespace {
	uint64_t device = 0;
	uint64_t inode = 0;

	// `process` is a number, or "self".
	static Result<PidNamespace> of(const std::string &process);
	bool is_initial() const;
	// Leaves the current task's ids in r0, as bpf_get_current_pid_tgid() would, but
	// as this namespace has them. Uses the top word of the stack.
	void emit_ids(Assembler &code, Assembler::Label elsewhere) const;
};

// The program runs in every task until the result is closed.
Result<Fd> attach_to_tracepoint(const Fd &program, uint64_t id);

// Tells a process and its descendants from the rest, for programs on tracepoints.
class FollowedTasks {
public:
	// sched:sched_process_fork.
	struct Forks {
		uint64_t id;
		Expression child;
		ProcessLister existing; // the root and the descendants that it has already
	};

	// With `from_exec`, the process is held now, and counts once it execs.
	static Result<FollowedTasks> open(pid_t pid, bool from_exec,
					  const std::optional<Forks> &forks);

	// Emits a jump to `stranger` for a task that is not followed.
	// Changes r7 and the top word of the stack.
	void emit_check(Assembler &code, Assembler::Label stranger) const;

private:
	void emit_root_check(Assembler &code, Assembler::Label otherwise) const;
	void emit_find_mark(Assembler &code, Assembler::Label otherwise) const;
	void emit_find_own_mark(Assembler &code, Assembler::Label otherwise) const;
	void add_roots(const std::vector<pid_t> &pids);
	Status mark(const std::vector<pid_t> &pids) const;
	Status follow_exec();
	Status follow_forks(const Forks &forks);

	PidNamespace namespace_;
	std::vector<pid_t> roots_; // in that namespace
	bool from_exec_ = false;
	Fd marks_;
	std::vector<Fd> links_;
};

} // namespace nee

#endif
