// SPDX-License-Identifier: GPL-2.0
/*
 * The watch of a stock kernel. A thread that maps code, forks or exits, or that passes a runtime's
 * hook, waits in a stub until its letter is answered (mailbox.hpp). An exec leaves no stub to wait
 * in, so a thread that is about to make one is traced until it has, and until the new program has
 * hooks of its own. Nothing else is traced, so the target can use ptrace itself.
 */
#include "nee/backend/jump/hooks/jump_watch.hpp"

#include <deque>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/backend/jump/hooks/hooked_processes.hpp"
#include "nee/target/tracer.hpp"

namespace nee {
namespace {

using Type = Notice::Type;

constexpr int EXEC_PATIENCE_MS = 200;

// Whether hooks stay safe after this prctl(PR_SET_SECCOMP) or seccomp(). libseccomp tries calls
// that must fail, to see what the kernel has.
bool spares_hooks(pid_t tid, const uint64_t (&call)[4])
{
	const auto [number, first, second, address] = call;
	const bool by_prctl = number == arch::SYS_PRCTL;
	if (by_prctl ? second == SECCOMP_MODE_STRICT : first == SECCOMP_SET_MODE_STRICT && !second)
		return false;
	if (!address ||
	    !(by_prctl ? second == SECCOMP_MODE_FILTER : first == SECCOMP_SET_MODE_FILTER))
		return true;
	const SeccompFilter filter = read_filter(tid, address);
	for (const FilteredCall &each : Mailbox::system_calls()) {
		if (!filter_allows(filter, each))
			return false;
	}
	return true;
}

class JumpWatch final : public Watch, ThreadKeeper {
public:
	JumpWatch(JumpTargets &targets, WatchOptions options)
		: options_(std::move(options)), processes_(targets, options_, bell_.get())
	{
	}

	Status open()
	{
		if (!listen_to(bell_.get()))
			return fail_errno("cannot wait for hooks");
		if (options_.running)
			return {};
		return follow_exec({options_.tid, options_.tid}, StopRequest::FIRST_EXEC,
				   NEE_TRY(TracerThread::take()));
	}

	Status add(pid_t tid) override
	{
		const auto process = NEE_TRY(Process::open(tid));
		for (const auto &mailbox : processes_.mailboxes()) {
			if (mailbox->block().is_in(process))
				return Error{"it will announce itself", EEXIST};
		}
		return {};
	}

	int fd() const override { return ready_.get(); }

	std::optional<Notice> next() override
	{
		silence_unguarded();
		// An exec goes before the letters that its process's other threads left.
		for (;;) {
			std::optional<Notice> notice;
			if (!ready_notices_.empty()) {
				notice = ready_notices_.front();
				ready_notices_.pop_front();
			} else if (const auto exec = finished_exec(); exec != execs_.end()) {
				notice = finish_exec(execs_.extract(exec).mapped());
			} else if (!letters_.empty() || collect()) {
				notice = read_next_letter();
			} else {
				return std::nullopt;
			}
			if (notice) {
				eventfd_write(bell_.get(), 1); // there may be more
				return notice;
			}
		}
	}

	void release(const Notice &notice) override
	{
		// Once it goes on, it may confine itself at any moment.
		silence_unguarded();
		if (notice.type == Type::Exec)
			let_go(notice.pid, notice.pid);
		if (const auto held = held_.extract(notice.id))
			held.mapped().answer();
	}

	Coverage coverage(pid_t pid) const override
	{
		for (const auto &[fd, exec] : execs_) {
			if (exec.sender.pid == pid)
				return Coverage::All;
		}
		const HookedProcess *hooked = heard(pid);
		return hooked && hooked->covers_program && !hooked->lacks.count(HookRole::Execs)
			       ? Coverage::Most
			       : Coverage::None;
	}

	bool holds_maps(pid_t pid) const override
	{
		const HookedProcess *hooked = heard(pid);
		return hooked && !hooked->system_hooks.empty() && !options_.execs_only &&
		       !hooked->lacks.count(HookRole::Maps);
	}

	void follow(const ProcessCode &code) override
	{
		if (processes_.yield_to_others(code.process())) {
			ready_notices_.push_back(
				unseen({code.process().pid()}, HookRole::Guard,
				       "a debugger or a uprobe had it, so its new code was not "
				       "waited for"));
			eventfd_write(bell_.get(), 1);
		}
		processes_.follow(code);
		const HookedProcess &hooked = *processes_.find(code.process().pid());
		// The thread that it holds must first be done with.
		if (hooked.mailbox && hooked.mailbox->is_open() && !hooked.is_heard()) {
			unguarded_.insert(hooked.mailbox);
			eventfd_write(bell_.get(), 1);
		}
	}

	void fork(pid_t parent, const Process &child) override { processes_.fork(parent, child); }
	void forget(pid_t pid) override { processes_.forget(pid); }

	void expect_exec(pid_t pid) override
	{
		if (auto tracer = take_back(pid))
			(void)follow_exec({pid, pid}, StopRequest::SECOND_EXEC, std::move(tracer));
	}

	Status add_hook(pid_t tid, const Hook &hook) override
	{
		const ProcessCode *code = options_.code_of(process_of(tid));
		return code ? processes_.add(*code, hook) : fail("it has exited");
	}

	void remove_hook(pid_t tid, uint64_t address) override
	{
		if (const ProcessCode *code = options_.code_of(process_of(tid)))
			processes_.remove(*code, address);
	}

private:
	struct Held {
		std::shared_ptr<Mailbox> mailbox;
		Mailbox::Letter letter;

		void answer() const { mailbox->answer(letter); }
	};
	struct Exec {
		Sender sender{};
		std::unique_ptr<TracerThread> tracer;
	};
	using Execs = std::map<int, Exec>; // by the tracer's socket

	bool listen_to(int fd) const
	{
		epoll_event interest = {EPOLLIN, {}};
		interest.data.fd = fd;
		return !epoll_ctl(ready_.get(), EPOLL_CTL_ADD, fd, &interest);
	}

	const HookedProcess *heard(pid_t pid) const
	{
		const auto found = processes_.all().find(pid);
		return found != processes_.all().end() && found->second.is_heard() ? &found->second
										   : nullptr;
	}

	static Notice notice_of(Type type, const Sender &sender)
	{
		return {type, 0, sender.pid, sender.parent, {}, {}};
	}

	// The program will go on, but polling is all that follows it.
	Notice unseen(const Sender &sender, HookRole lost, const char *why)
	{
		if (HookedProcess *hooked = processes_.find(sender.pid))
			hooked->lacks.insert(lost);
		auto notice = notice_of(Type::Unseen, sender);
		notice.why = why;
		return notice;
	}

	// A runtime that has been given its hooks relies on them.
	void silence(Mailbox &mailbox)
	{
		mailbox.close();
		for (const auto &[pid, hooked] : processes_.all()) {
			if (hooked.mailbox.get() == &mailbox && !hooked.runtime_hooks.empty())
				ready_notices_.push_back(unseen(
					{pid}, HookRole::Guard,
					"seccomp would not let it wait for its new code to be armed"));
		}
	}

	void silence_unguarded()
	{
		for (const auto &mailbox : std::exchange(unguarded_, {}))
			silence(*mailbox);
	}

	// Returns whether there is anything new.
	bool collect()
	{
		eventfd_t ignored;
		eventfd_read(bell_.get(), &ignored);
		for (const auto &mailbox : processes_.mailboxes()) {
			if (mailbox->was_abandoned())
				ready_notices_.push_back(notice_of(Type::Lost, {}));
			for (const Mailbox::Letter &letter : mailbox->take())
				letters_.push_back({mailbox, letter});
		}
		return !letters_.empty() || !ready_notices_.empty();
	}

	std::optional<Notice> read_next_letter()
	{
		if (letters_.empty())
			return std::nullopt;
		const auto held = std::move(letters_.front());
		letters_.pop_front();
		std::optional<Notice> notice =
			held.mailbox->is_open() ? read(*held.mailbox, held.letter) : std::nullopt;
		if (notice)
			held_[notice->id = ++last_id_] = held;
		else
			held.answer();
		return notice;
	}

	std::optional<Notice> read(Mailbox &mailbox, const Mailbox::Letter &letter)
	{
		const auto [first, second, third, fourth] = letter.values;
		const std::optional<Sender> sender = processes_.sender_of(mailbox, letter);
		const long call = letter.key == BEFORE_CALL ? int(first) : -1;
		if (call == arch::SYS_PRCTL || call == arch::SYS_SECCOMP) {
			if (!sender || !spares_hooks(sender->tid, letter.values))
				silence(mailbox);
			return std::nullopt;
		}
		if (!sender || (sender->parent && !options_.inherit))
			return std::nullopt;
		if (letter.key == BEFORE_CALL)
			return before_call(*sender, call);
		if (letter.key == FORKED)
			return sender->parent ? std::optional(notice_of(Type::Fork, *sender))
					      : std::nullopt;

		auto notice = notice_of(letter.key == NEW_CODE ? Type::Map : Type::Hook, *sender);
		notice.range = {first, std::max(first, first + second)};
		notice.hit = {letter.key, {first, second, third}};
		return notice;
	}

	std::optional<Notice> before_call(const Sender &sender, long number)
	{
		if (number == arch::SYS_EXIT_GROUP)
			return notice_of(Type::Exiting, sender);
		if (number != arch::SYS_EXECVE && number != arch::SYS_EXECVEAT) {
			// It maps code in a way that has no hook after it.
			if (HookedProcess *hooked = processes_.find(sender.pid))
				hooked->lacks.insert(HookRole::Maps);
			return std::nullopt;
		}
		auto tracer = TracerThread::take();
		const auto status =
			tracer ? follow_exec(sender, StopRequest::ANY_EXEC, std::move(*tracer))
			       : tracer.error();
		if (status || status.error().code == ESRCH)
			return std::nullopt;
		return unseen(sender, HookRole::Execs,
			      status.error().code == EBUSY
				      ? "it ran a program under another tracer"
				      : "it ran a program, and may not be traced");
	}

	Status follow_exec(const Sender &sender, unsigned which,
			   std::unique_ptr<TracerThread> tracer)
	{
		const int fd = tracer->socket().fd();
		const StopRequest request{StopRequest::Type::FollowExec, sender.pid, sender.tid,
					  which};
		if (const int error = sender.tid ? ask(tracer->socket(), request).error : ESRCH)
			return stop_error(sender.pid, error);
		if (!listen_to(fd))
			return fail_errno("cannot wait for an exec");
		execs_[fd] = {sender, std::move(tracer)};
		return {};
	}

	Execs::iterator finished_exec()
	{
		epoll_event ready[2]; // one may be the bell
		const int count = execs_.empty() ? 0 : epoll_wait(fd(), ready, std::size(ready), 0);
		for (int index = 0; index < count; index++) {
			if (const auto found = execs_.find(ready[index].data.fd);
			    found != execs_.end())
				return found;
		}
		return execs_.end();
	}

	std::optional<Notice> finish_exec(Exec &exec)
	{
		const pid_t pid = exec.sender.pid;
		StopReply reply{EPIPE};
		epoll_ctl(fd(), EPOLL_CTL_DEL, exec.tracer->socket().fd(), nullptr);
		exec.tracer->socket().receive(reply);
		if (!reply.error) {
			keep(pid, std::move(exec.tracer));
			return notice_of(Type::Exec, exec.sender);
		}
		TracerThread::give_back(std::move(exec.tracer), pid);
		if (reply.error != ThreadStopper::PRIVILEGED)
			return std::nullopt;
		return unseen(exec.sender, HookRole::Execs, "it ran a set-uid program");
	}

	// A thread that is on its way to an exec has a tracer already, and cannot be stopped.
	pid_t held_thread(pid_t pid) override
	{
		for (const auto &[socket, exec] : execs_) {
			const Result<ProcessStat> stat = read_process_stat(exec.sender.pid);
			pollfd end{socket, POLLIN, 0};
			if (exec.sender.pid == pid || (stat && stat->parent == pid))
				poll(&end, 1, EXEC_PATIENCE_MS);
		}
		return 0;
	}

	const WatchOptions options_;
	const Fd bell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
	const Fd ready_{epoll_create1(EPOLL_CLOEXEC)};
	HookedProcesses processes_;
	Execs execs_;
	std::set<std::shared_ptr<Mailbox>> unguarded_;
	std::deque<Held> letters_; // not yet read
	std::deque<Notice> ready_notices_;
	std::map<uint64_t, Held> held_; // by notice
	uint64_t last_id_ = 0;
};

} // namespace

Result<std::unique_ptr<Watch>> watch_by_jumps(JumpTargets &targets, const WatchOptions &options)
{
	auto watch = std::make_unique<JumpWatch>(targets, options);
	NEE_CHECK(watch->open());
	return std::unique_ptr<Watch>(std::move(watch));
}

} // namespace nee
