// SPDX-License-Identifier: GPL-2.0
#include "nee/target/stopped_process.hpp"

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <fcntl.h>
#include <sys/uio.h>

#include "nee/arch/x86_64/signal_frames.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"
#include "nee/target/injector.hpp"
#include "nee/target/tracer.hpp"

namespace nee {
namespace {

using Type = StopRequest::Type;

// How far above a stack pointer signal frames are looked for, and on how many stacks a thread.
constexpr uint64_t MOST_STACK_BYTES = 512 << 10;
constexpr size_t MOST_STACKS = 8;

// A tool that is stopped would keep the target stopped.
class KeepRunning {
public:
	KeepRunning()
	{
		sigset_t stops;
		sigemptyset(&stops);
		for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU})
			sigaddset(&stops, signal);
		pthread_sigmask(SIG_BLOCK, &stops, &blocked_before_);
	}
	KeepRunning(const KeepRunning &) = delete;
	KeepRunning &operator=(const KeepRunning &) = delete;
	~KeepRunning() { pthread_sigmask(SIG_SETMASK, &blocked_before_, nullptr); }

private:
	sigset_t blocked_before_ = {};
};

// Unset if the kernel will not say.
std::optional<bool> share_memory(pid_t one, pid_t other)
{
	constexpr int KCMP_VM = 1;
	const long order = syscall(arch::SYS_KCMP, one, other, KCMP_VM, 0, 0);
	return order < 0 ? std::nullopt : std::optional(!order);
}

class Stop final : public StoppedProcess {
public:
	explicit Stop(const Process &process) : process_(process), pid_(process.pid()) {}

	~Stop() override
	{
		if (own_tracer_)
			TracerThread::give_back(std::move(own_tracer_), pid_);
		else if (tracer_)
			ask(*tracer_, {Type::Resume, pid_, kept_});
	}

	Status open()
	{
		ThreadKeeper *keeper = ThreadKeeper::current();
		if (const auto *takeover = keeper ? keeper->take_over(pid_) : nullptr) {
			tracer_ = &takeover->tracer->socket();
			kept_ = takeover->tid;
		} else if (keeper) {
			tracer_ = keeper->tracer();
		}
		int error = tracer_ ? add(pid_, true) : ThreadStopper::NOT_TRACED;
		if (error == ThreadStopper::NOT_TRACED || error == EPIPE) {
			own_tracer_ = NEE_TRY(TracerThread::take());
			tracer_ = &own_tracer_->socket();
			error = add(pid_, true);
		}
		if (error)
			return stop_error(pid_, error);
		NEE_CHECK(add_vfork_relatives());
		spare_restarts();

		memory_ = open_memory(threads_.front().tid, O_RDWR);
		return memory_ ? Status()
			       : fail_errno("cannot open the memory of process %d", pid_);
	}

	std::vector<Thread> threads() const override
	{
		std::vector<Thread> threads;
		for (const StoppedThread &thread : threads_) {
			if (thread.pid == pid_)
				threads.push_back({thread.tid,
						   arch::thread_pointer(thread.registers),
						   arch::other_thread_pointer(thread.registers)});
		}
		return threads;
	}

	std::vector<Context> contexts() override
	{
		std::vector<Context> all;
		for (const StoppedThread &thread : threads_) {
			all.push_back({arch::register_values(thread.registers), false});
			for (const arch::SignalFrame &frame : signal_frames_of(thread))
				all.push_back({frame.registers, true});
		}
		return all;
	}

	Result<std::vector<uint64_t>> resume_points() override
	{
		std::vector<uint64_t> points;
		for (const StoppedThread &thread : threads_) {
			points.push_back(arch::instruction_pointer(thread.registers));
			points.push_back(
				arch::instruction_pointer(arch::after_restart(thread.registers)));
			for (const arch::SignalFrame &frame : signal_frames_of(thread))
				points.push_back(frame.ip);
		}
		std::sort(points.begin(), points.end());
		points.erase(std::unique(points.begin(), points.end()), points.end());
		return points;
	}

	Result<Range> map(const MemoryRequest &request) override
	{
		return NEE_TRY(borrow(Injector::calls_to_map(request),
				      request.name ? request.name : ""))
			->map(request);
	}

	Status unmap(const Range &range) override
	{
		return NEE_TRY(borrow(Injector::calls_to_unmap(), ""))->unmap(range);
	}

	bool allows(long system_call) override
	{
		return std::all_of(threads_.begin(), threads_.end(), [&](StoppedThread &thread) {
			return bool(check(thread, {{system_call}}));
		});
	}

	size_t read(uint64_t address, void *buffer, size_t size) override
	{
		return std::max<ssize_t>(pread(memory_.get(), buffer, size, off_t(address)), 0);
	}

	Status write(uint64_t address, std::string_view bytes) override
	{
		errno = EIO;
		const ssize_t done =
			pwrite(memory_.get(), bytes.data(), bytes.size(), off_t(address));
		if (done == ssize_t(bytes.size()))
			return {};
		// Nothing is written, without an error, once the program has gone.
		if (done && errno == EIO)
			errno = write_as_tracer(address, bytes);
		if (errno)
			return fail_errno("cannot write at %#" PRIx64 " in process %d", address,
					  pid_);
		return {};
	}

private:
	struct StoppedThread : StopReply {
		pid_t pid = 0;
		bool has_our_memory = false;
		std::optional<SeccompPolicy> policy = {};
	};

	// By default, Linux 7.3 lets only the very thread that traces a process write to its code.
	int write_as_tracer(uint64_t address, std::string_view bytes) const
	{
		StopRequest request{Type::Write, 0, threads_.front().tid};
		for (size_t done = 0; done < bytes.size(); done += request.index) {
			request.address = address + done;
			request.index = bytes.copy(request.bytes, sizeof(request.bytes), done);
			if (const int error = ask(*tracer_, request).error)
				return error;
		}
		return 0;
	}

	int add(pid_t pid, bool has_our_memory)
	{
		StopReply reply = ask(*tracer_, {Type::Stop, pid_, pid});
		while (reply.tid) {
			threads_.push_back({reply, pid, has_our_memory});
			if (tracer_->receive(reply) <= 0)
				return EPIPE;
		}
		return reply.error;
	}

	// A child of vfork runs the same code as its parent's threads.
	Status add_vfork_relatives()
	{
		std::set<pid_t> relatives;
		if (threads_.size() == 1) {
			if (const Result<ProcessStat> stat = read_process_stat(pid_);
			    stat && stat->forked && share_memory(pid_, stat->parent) == true)
				relatives.insert(stat->parent);
		}
		for (const StoppedThread &thread : threads_) {
			const auto call = arch::system_call_in(thread.registers);
			if (!thread.in_kernel || !call ||
			    call->name != arch::SystemCall::Name::Clone)
				continue;
			const Result<std::string> children =
				read_file(format("/proc/%d/task/%d/children", pid_, thread.tid));
			for (std::string_view rest = children ? trim(*children) : "";
			     !rest.empty();) {
				const auto child = pid_t(parse_number(take_word(rest)).value_or(0));
				if (const Result<ProcessStat> stat = read_process_stat(child);
				    stat && stat->forked &&
				    share_memory(thread.tid, child) != false)
					relatives.insert(child);
			}
		}
		for (const pid_t pid : relatives) {
			const size_t first = threads_.size();
			if (const int error = add(pid, false); error && error != ESRCH)
				return stop_error(pid, error);
			// It may have exec'd before it stopped.
			for (size_t next = first; next < threads_.size(); next++)
				threads_[next].has_our_memory =
					share_memory(threads_.front().tid, threads_[next].tid) ==
					true;
		}
		return {};
	}

	// The kernel resumes a timed sleep through restart_syscall, for which seccomp might kill
	// the thread. Such a thread repeats its own call instead.
	void spare_restarts()
	{
		for (StoppedThread &thread : threads_) {
			if (thread.in_kernel || !arch::needs_restart_call(thread.registers) ||
			    check(thread, {{arch::SYS_RESTART_SYSCALL}}))
				continue;
			StopReply borrowed = ask(*tracer_, {Type::Borrow, 0, thread.tid});
			if (borrowed.error || !arch::needs_restart_call(borrowed.registers))
				continue;
			arch::repeat_system_call(borrowed.registers);
			ask(*tracer_, {Type::Restore, 0, thread.tid, 0, borrowed.blocked,
				       borrowed.registers});
		}
	}

	Status check(StoppedThread &thread, const std::vector<FilteredCall> &calls) const
	{
		const auto read_filter = [&](unsigned index) {
			const auto reply = std::make_unique<FilterReply>();
			if (tracer_->send(StopRequest{Type::Filter, 0, thread.tid, index}))
				tracer_->receive(*reply);
			return SeccompFilter(reply->code, reply->code + reply->length);
		};
		if (!thread.policy)
			thread.policy = SeccompPolicy::of(thread.tid, read_filter);
		for (const FilteredCall &call : calls)
			NEE_CHECK(thread.policy->check(call));
		return {};
	}

	Result<std::unique_ptr<Injector>> borrow(const std::vector<FilteredCall> &calls,
						 std::string_view text)
	{
		const uint64_t slack = NEE_TRY(Injector::find_slack(process_, *this));
		std::vector<StoppedThread *> candidates;
		for (const bool in_kernel : {false, true}) {
			for (StoppedThread &thread : threads_) {
				if (thread.in_kernel == in_kernel && thread.has_our_memory)
					candidates.push_back(&thread);
			}
		}
		std::optional<Error> first_error;
		size_t sleepers = 0;
		for (StoppedThread *thread : candidates) {
			if (thread->in_kernel && sleepers++)
				break;
			const Status allowed = check(*thread, calls);
			auto injector =
				allowed ? Injector::open(*this, *tracer_, thread->tid, slack, text)
					: allowed.error();
			if (injector) {
				thread->registers = (*injector)->registers();
				thread->in_kernel = false;
				return injector;
			}
			first_error = first_error.value_or(injector.error());
		}
		return *first_error;
	}

	// A handler on an alternate stack leads back to the thread's own, which may hold more.
	std::vector<arch::SignalFrame> signal_frames_of(const StoppedThread &thread)
	{
		std::vector<arch::SignalFrame> frames;
		std::vector<uint64_t> stacks = {arch::stack_pointer(thread.registers)};
		for (size_t next = 0; next < std::min(stacks.size(), MOST_STACKS); next++) {
			Range stack{stacks[next], stacks[next] + MOST_STACK_BYTES};
			if (const Mapping *mapping = process_.mapping_at(stack.start))
				stack.end = std::min(stack.end, mapping->end);
			// The C library keeps a thread's own data just above its stack.
			if (const uint64_t own = arch::thread_pointer(thread.registers);
			    stack.holds(own))
				stack.end = own;
			for (const arch::SignalFrame &frame :
			     arch::signal_frames_in(read_stack(thread.tid, stack), stack.start)) {
				frames.push_back(frame);
				if (!stack.holds(frame.sp))
					stacks.push_back(frame.sp);
			}
		}
		return frames;
	}

	// Unlike read(), this ends at a guard page.
	static std::string_view read_stack(pid_t tid, const Range &stack)
	{
		static char bytes[MOST_STACK_BYTES];
		const iovec local{bytes, stack.size()},
			remote{reinterpret_cast<void *>(stack.start), stack.size()};
		const ssize_t size = process_vm_readv(tid, &local, 1, &remote, 1, 0);
		if (size < 0 && errno != EFAULT)
			return {bytes, read_memory(tid, stack.start, bytes, stack.size())};
		return {bytes, size_t(std::max<ssize_t>(size, 0))};
	}

	const KeepRunning keep_running_;
	const Process &process_;
	const pid_t pid_;
	std::unique_ptr<TracerThread> own_tracer_;
	const TracerSocket *tracer_ = nullptr;
	pid_t kept_ = 0; // a thread that stays stopped for the ThreadKeeper
	std::vector<StoppedThread> threads_;
	Fd memory_;
};

} // namespace

Result<std::unique_ptr<StoppedProcess>> StoppedProcess::stop(const Process &process)
{
	auto stop = std::make_unique<Stop>(process);
	NEE_CHECK(stop->open());
	return std::unique_ptr<StoppedProcess>(std::move(stop));
}

Status write_code(const Process &process, uint64_t address, std::string_view bytes)
{
	Status written = write_memory(process.live_thread(), address, bytes);
	if (written || written.error().code != EIO)
		return written;
	return NEE_TRY(StoppedProcess::stop(process))->write(address, bytes);
}

} // namespace nee
