// SPDX-License-Identifier: GPL-2.0
#include <cerrno>
#include <csignal>
#include <set>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/target/ptrace_holder.hpp"

namespace nee {
namespace {

[[noreturn]] void become_holder(HolderSetup setup)
{
	// The terminal's signals are for the command and the tool.
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, nullptr);
	prctl(PR_SET_NAME, "perf-nee-hold");
	// Its copies would keep probes and pipes open. It ends when the socket closes.
	setup.socket = dup2(setup.socket, 0);
	closefrom(1);
	run_holder(setup);
	_exit(0);
}

class PtraceWatch final : public Watch {
public:
	PtraceWatch() = default;
	PtraceWatch(const PtraceWatch &) = delete;
	PtraceWatch &operator=(const PtraceWatch &) = delete;

	~PtraceWatch() override
	{
		if (holder_ > 0 && getpid() == owner_ && !kill(holder_, SIGKILL))
			TEMP_FAILURE_RETRY(waitpid(holder_, nullptr, 0));
		if (code_awaited_ != MAP_FAILED)
			munmap(code_awaited_, PAGE_BYTES);
	}

	Status start(pid_t pid, bool inherit, unsigned hold_ms)
	{
		int ends[2];
		if (code_awaited_ == MAP_FAILED ||
		    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
			return fail_errno("cannot trace it");
		socket_.reset(ends[0]);
		Fd theirs(ends[1]);
		await_code(true);
		holder_ = fork();
		if (!holder_)
			become_holder({pid, inherit, hold_ms, theirs.get(), awaited()});
		int code = holder_ < 0 ? errno : ECHILD;

		theirs.reset();
		TEMP_FAILURE_RETRY(recv(fd(), &code, sizeof(code), 0));
		errno = code;
		return code ? fail_errno("cannot trace it") : Status();
	}

	int fd() const override { return socket_.get(); }

	std::optional<Notice> next() override
	{
		HolderMessage message;
		ssize_t size;
		while ((size = recv(fd(), &message, sizeof(message), MSG_DONTWAIT)) > 0 &&
		       message.maps_unheld)
			unheld_.insert(message.notice.pid);
		if (ended_ || (size < 0 && errno == EAGAIN))
			return std::nullopt;

		Notice &notice = message.notice;
		if (size <= 0)
			notice = {Notice::Type::Lost, 0, 0, 0, {}, {}};
		ended_ = notice.type == Notice::Type::Lost;
		if (notice.type == Notice::Type::Exec || notice.type == Notice::Type::Fork)
			unheld_.erase(notice.pid);
		return notice;
	}

	void release(const Notice &notice) override
	{
		if (notice.id)
			ask({HolderRequest::Type::Release, pid_t(notice.id)});
	}

	bool ended() const override { return ended_; }
	bool holds_maps(pid_t pid) const override { return !unheld_.count(pid); }
	void await_code(bool awaited_now) override { *awaited() = awaited_now; }

	// It works for as long as the process stops at its system calls.
	Status add_hook(pid_t tid, const Hook &hook) override
	{
		if (hook.call == Hook::Call::None)
			return fail("only LWFP can hold a thread at an instruction");
		ask({HolderRequest::Type::AddHook, tid, hook.address, hook.call, hook.fd});
		return {};
	}

	void remove_hook(pid_t tid, uint64_t address) override
	{
		ask({HolderRequest::Type::RemoveHook, tid, address});
	}

private:
	void ask(const HolderRequest &request) const
	{
		send(fd(), &request, sizeof(request), MSG_NOSIGNAL);
	}

	std::atomic<bool> *awaited() const
	{
		return static_cast<std::atomic<bool> *>(code_awaited_);
	}

	const pid_t owner_ = getpid();
	void *const code_awaited_ = mmap(nullptr, PAGE_BYTES, PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t holder_ = 0;
	Fd socket_;
	std::set<pid_t> unheld_;
	bool ended_ = false;
};

} // namespace

Result<std::unique_ptr<Watch>> watch_by_ptrace(const WatchOptions &options)
{
	auto watch = std::make_unique<PtraceWatch>();
	NEE_CHECK(watch->start(options.tid, options.inherit, options.hold_ms));
	return std::unique_ptr<Watch>(std::move(watch));
}

} // namespace nee
