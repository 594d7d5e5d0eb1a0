// SPDX-License-Identifier: GPL-2.0
// Each target is a real process: a child of the test that runs one of the functions here.
#include "nee/target/stopped_process.hpp"

#include <atomic>
#include <csignal>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <thread>

#include "nee/base/text.hpp"

namespace {

std::atomic<int> requests_left{-1};

} // namespace

// Takes the place of the C library's, so that a tracer can be killed after any of its requests.
extern "C" long ptrace(int request, pid_t tid, long address, long data)
{
	const long result = syscall(SYS_ptrace, request, tid, address, data);
	if (requests_left > 0 && !--requests_left)
		kill(getpid(), SIGKILL);
	return result;
}

namespace nee {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr uid_t NOBODY = 65534;

struct Shared {
	std::atomic<bool> ready, done;
	std::atomic<uint64_t> progress, signals, value;
};

template <typename Condition>
bool eventually(const Condition &condition)
{
	for (int tries = 0; tries < 20000 && !condition(); tries++)
		usleep(500);
	return condition();
}

int status_of(pid_t pid)
{
	int status = -1;
	waitpid(pid, &status, 0);
	return status;
}

// The status of a child that runs the function.
int in_child(const std::function<int()> &main)
{
	const pid_t pid = fork();
	if (!pid)
		_exit(main());
	return status_of(pid);
}

Shared *shared;

class Target {
public:
	// `main` sets shared->ready, and returns zero if all was well once shared->done is set.
	explicit Target(const std::function<int()> &main)
	{
		shared = new (mmap(nullptr, PAGE_BYTES, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Shared{};
		pid = fork();
		if (!pid) {
			prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			_exit(main());
		}
		eventually([] { return shared->ready.load(); });
	}
	~Target()
	{
		if (pid && !kill(pid, SIGKILL))
			status_of(pid);
	}

	void await_state(char state) const
	{
		EXPECT_TRUE(eventually([&] { return thread_state(pid, pid) == state; }));
	}
	Result<std::unique_ptr<StoppedProcess>> stop()
	{
		process = NEE_TRY(Process::open(pid));
		return StoppedProcess::stop(process);
	}
	// Maps memory of each kind, and unmaps it. Returns the error, if any.
	std::string exercise()
	{
		const auto status = [&]() -> Status {
			const auto stopped = NEE_TRY(stop());
			NEE_CHECK(stopped->unmap(NEE_TRY(stopped->map({PAGE_BYTES}))));
			return stopped->unmap(
				NEE_TRY(stopped->map({PAGE_BYTES, 0, true, "perf-nee:x"})));
		}();
		return status ? "" : status.error().message;
	}
	size_t descriptors() const { return list_ids(format("/proc/%d/fd", pid)).size(); }
	int finish()
	{
		shared->done = true;
		return status_of(std::exchange(pid, 0));
	}

	pid_t pid;
	Process process;
};

int idle()
{
	for (shared->ready = true; !shared->done;)
		usleep(1000);
	return 0;
}

// Spins with a known value in each register that a system call uses, in the flags and in the
// red zone, until one changes or the test is done.
int check_registers()
{
	int changed;
	shared->ready = true;
	asm volatile("sub $256, %%rsp; movq $10, -8(%%rsp)\n"
		     "mov $1, %%eax; mov $2, %%ecx; mov $3, %%edx; mov $4, %%esi; mov $5, %%edi\n"
		     "mov $6, %%r8d; mov $7, %%r9d; mov $8, %%r10d; mov $9, %%r11d\n"
		     "1: cmp $1, %%rax; jne 2f; cmp $2, %%rcx; jne 2f; cmp $3, %%rdx; jne 2f\n"
		     "cmp $4, %%rsi; jne 2f; cmp $5, %%rdi; jne 2f; cmp $6, %%r8; jne 2f\n"
		     "cmp $7, %%r9; jne 2f; cmp $8, %%r10; jne 2f; cmp $9, %%r11; jne 2f\n"
		     "cmpq $10, -8(%%rsp); pause; jne 2f; incq (%2); cmpb $0, (%1); je 1b\n"
		     "mov $0, %%eax; jmp 3f\n"
		     "2: mov $1, %%eax\n"
		     "3: add $256, %%rsp"
		     : "=&a"(changed)
		     : "r"(&shared->done), "r"(&shared->progress)
		     : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
	return changed;
}

void confine(long number, uint32_t verdict)
{
	sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
			      BPF_JUMP(BPF_JMP | BPF_JEQ, uint32_t(number), 0, 1),
			      BPF_STMT(BPF_RET, verdict), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
	const sock_fprog program = {std::size(code), code};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

TEST(StoppedProcess, SharesMemoryAndLeavesNoDescriptor)
{
	Target target([] {
		idle();
		return *reinterpret_cast<char *>(shared->value.load()) != 'x';
	});
	const size_t descriptors = target.descriptors();
	MemoryRequest request{PAGE_BYTES, 0x10000000, false, "perf-nee:test"};
	request.prepare = [](const Fd &file) -> Status {
		return write(file.get(), "x", 1) == 1 ? Status() : fail("write");
	};
	{
		const auto stopped = target.stop();
		ASSERT_TRUE(stopped) << stopped.error().message;
		const Result<Range> range = (*stopped)->map(request);
		ASSERT_TRUE(range) << range.error().message;
		shared->value = range->start;
		EXPECT_EQ(range->start, request.address);
		EXPECT_EQ((*stopped)->map(request).error().code, EEXIST);
	}
	EXPECT_EQ(target.descriptors(), descriptors);
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, PrivateMemoryIsWipedInAChild)
{
	Target target([] {
		idle();
		const char *memory = reinterpret_cast<char *>(shared->value.load());
		return *memory != 'x' || in_child([&] { return *memory; });
	});
	{
		const auto stopped = target.stop();
		shared->value = (*stopped)->map({1})->start;
		EXPECT_TRUE((*stopped)->write(shared->value, "x"));
	}
	EXPECT_EQ(target.finish(), 0);
}

// The tracer is killed after its first request, then after its second, and so on.
void kill_tracer_at_each_step(Target &target, const std::function<bool()> &is_well)
{
	const size_t descriptors = target.descriptors();
	int step = 0;
	for (int status = SIGKILL; status == SIGKILL;) {
		step++;
		status = in_child([&] {
			requests_left = step;
			return !target.exercise().empty();
		});
		ASSERT_THAT(status, testing::AnyOf(0, SIGKILL)) << step;
		ASSERT_TRUE(eventually([&] {
			return is_well() && target.descriptors() == descriptors &&
			       contains(*read_file(format("/proc/%d/status", target.pid)),
					"SigBlk:\t0000000000000200\n");
		})) << step;
	}
	EXPECT_GT(step, 50);
}

void block_one_signal()
{
	sigset_t one;
	sigemptyset(&one);
	sigaddset(&one, SIGUSR1);
	sigprocmask(SIG_SETMASK, &one, nullptr);
}

TEST(StoppedProcess, RunningThreadSurvivesItsTracersDeath)
{
	Target target([] {
		block_one_signal();
		return check_registers();
	});
	kill_tracer_at_each_step(target, [] {
		const uint64_t before = shared->progress;
		return eventually([&] { return shared->progress != before; });
	});
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, SleepingThreadSurvivesItsTracersDeath)
{
	int ends[2];
	ASSERT_EQ(pipe(ends), 0);
	for (const int timeout : {0, 100000}) {
		Target target([&] {
			block_one_signal();
			shared->ready = true;
			pollfd wait{ends[0], POLLIN, 0};
			char byte = 0;
			return (timeout && poll(&wait, 1, timeout) != 1) ||
			       read(ends[0], &byte, 1) != 1 || byte != 'x';
		});
		kill_tracer_at_each_step(
			target, [&] { return thread_state(target.pid, target.pid) == 'S'; });
		EXPECT_EQ(write(ends[1], "x", 1), 1);
		EXPECT_EQ(target.finish(), 0);
	}
}

TEST(StoppedProcess, SignalsArriveOnceAndInOrder)
{
	constexpr int SIGNALS = 60;
	Target target([] {
		struct sigaction action = {};
		action.sa_flags = SA_SIGINFO;
		action.sa_sigaction = [](int, siginfo_t *info, void *) {
			shared->value += uint64_t(info->si_int) != shared->signals++;
		};
		sigaction(SIGRTMIN, &action, nullptr);
		return check_registers();
	});
	for (int sent = 0; sent < SIGNALS;) {
		sigqueue(target.pid, SIGRTMIN, {sent++});
		const auto stopped = target.stop();
		sigqueue(target.pid, SIGRTMIN, {sent++});
		EXPECT_TRUE((*stopped)->map({1}));
	}
	EXPECT_TRUE(eventually([] { return shared->signals == SIGNALS; }));
	EXPECT_EQ(shared->value, 0U);
	EXPECT_EQ(target.finish(), 0);
}

// The stops go on until the wait has ended, which it never would if each began it anew.
TEST(StoppedProcess, TimeoutsAreKept)
{
	constexpr int WAIT_MS = 200;
	for (const bool epoll : {false, true}) {
		Target target([&] {
			epoll_event event;
			const uint64_t start = monotonic_ns();
			shared->ready = true;
			const int result = epoll ? epoll_wait(epoll_create1(0), &event, 1, WAIT_MS)
						 : poll(nullptr, 0, WAIT_MS);
			shared->value = monotonic_ns() - start;
			return result | idle();
		});
		for (int stops = 0; stops < 200 && !shared->value; stops++) {
			usleep(20000);
			EXPECT_EQ(target.exercise(), "");
		}
		EXPECT_GE(shared->value, WAIT_MS * NS_PER_MS) << epoll;
		EXPECT_EQ(target.finish(), 0);
	}
}

void relay()
{
	shared->progress++;
	if (shared->done)
		_exit(0);
	std::thread(relay).detach();
}

TEST(StoppedProcess, ThreadsComeAndGoAfterTheLeaderHasDied)
{
	Target target([] {
		std::thread(idle).detach();
		relay();
		return int(syscall(SYS_exit, 0));
	});
	for (int round = 0; round < 30; round++) {
		const auto stopped = target.stop();
		ASSERT_TRUE(stopped) << stopped.error().message;
		const uint64_t progress = shared->progress;
		usleep(1000);
		EXPECT_EQ(shared->progress, progress);
	}
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, ProcessThatKeepsExecingIsNotStuck)
{
	Target target([] {
		for (int count = 0; count < 4; count++)
			std::thread(idle).detach();
		std::thread([] {
			usleep(5000);
			execl("/bin/true", "true", nullptr);
		}).join();
		return 1;
	});
	while (target.stop() || thread_state(target.pid, target.pid) != 'Z' ||
	       threads_of(target.pid).size() > 1)
		continue;
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, JobControlStopStays)
{
	Target target(idle);
	kill(target.pid, SIGSTOP);
	target.await_state('T');
	EXPECT_EQ(target.exercise(), "");
	target.await_state('T');
	kill(target.pid, SIGCONT);
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, ChildOfVforkStopsWithItsParent)
{
	Target target([] {
		static char stack[1 << 16];
		const auto child = [](void *) { return check_registers(); };
		return status_of(
			clone(child, std::end(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr));
	});
	target.await_state('D');
	{
		const auto stopped = target.stop();
		ASSERT_TRUE(stopped) << stopped.error().message;
		const uint64_t progress = shared->progress;
		usleep(20000);
		EXPECT_EQ(shared->progress, progress);
	}
	EXPECT_THAT(*read_file(format("/proc/%d/status", target.pid)),
		    HasSubstr("TracerPid:\t0\n"));
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, FindsWhereNestedSignalsInterrupted)
{
	Target target([] {
		static char other_stack[1 << 16];
		const stack_t stack{other_stack, 0, sizeof(other_stack)};
		sigaltstack(&stack, nullptr);
		struct sigaction action = {};
		action.sa_sigaction = [](int signal, siginfo_t *, void *context) {
			(signal == SIGUSR1 ? shared->value : shared->signals) =
				static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_RIP];
			idle();
		};
		action.sa_flags = SA_SIGINFO;
		sigaction(SIGUSR1, &action, nullptr);
		action.sa_flags |= SA_ONSTACK;
		sigaction(SIGUSR2, &action, nullptr);
		return check_registers();
	});
	kill(target.pid, SIGUSR1);
	eventually([] { return shared->value != 0; });
	kill(target.pid, SIGUSR2);
	eventually([] { return shared->signals != 0; });
	const Result<std::vector<uint64_t>> points = (*target.stop())->resume_points();
	EXPECT_THAT(*points, Contains(shared->value.load()));
	EXPECT_THAT(*points, Contains(shared->signals.load()));
	EXPECT_LE(points->size(), 4U);
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, FullDescriptorTableIsAnError)
{
	Target target([] {
		const rlimit none = {};
		return setrlimit(RLIMIT_NOFILE, &none) | idle();
	});
	EXPECT_EQ(target.exercise(), "memfd_create failed in it: Too many open files");
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, WorksWithoutAVdsoAndUnderMdwe)
{
	Target target([] {
		constexpr int SET_MDWE = 65;
		prctl(SET_MDWE, 1, 0, 0, 0);
		const Result<Process> self = Process::open(getpid());
		for (const Mapping &mapping : self->mappings()) {
			if (mapping.path == "[vdso]")
				munmap(reinterpret_cast<void *>(mapping.start), mapping.size());
		}
		return check_registers();
	});
	EXPECT_EQ(target.exercise(), "");
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, AnotherTracerIsNamed)
{
	Target target([] { return int(ptrace(PTRACE_TRACEME, 0, 0L, 0L)) | idle(); });
	EXPECT_EQ(in_child([&] { return !contains(target.exercise(), "another tracer has it"); }),
		  0);
	EXPECT_EQ(target.finish(), 0);
}

TEST(StoppedProcess, SeccompNeverKillsTheTarget)
{
	for (const long number : {SYS_memfd_create, SYS_munmap, SYS_restart_syscall}) {
		Target target([&] {
			confine(number, SECCOMP_RET_KILL_PROCESS);
			return idle();
		});
		for (int round = 0; round < 5; round++) {
			if (const std::string error = target.exercise();
			    number != SYS_restart_syscall) {
				EXPECT_THAT(error, HasSubstr("seccomp"));
			}
		}
		EXPECT_FALSE((*target.stop())->allows(number));
		EXPECT_EQ(target.finish(), 0);
	}
}

// As in a container, where the tool is not root and has a filter too.
TEST(StoppedProcess, InheritedFiltersAreTried)
{
	const auto outcome = [](long ours, long theirs, const std::string &expected) {
		return in_child([&] {
			if (!getuid() &&
			    (setgid(NOBODY) || setuid(NOBODY) || prctl(PR_SET_DUMPABLE, 1)))
				return 1;
			confine(ours, SECCOMP_RET_KILL_PROCESS);
			Target target([&] {
				if (theirs)
					confine(theirs, SECCOMP_RET_KILL_PROCESS);
				return idle();
			});
			const std::string error = target.exercise();
			return int(!contains(error, expected) ||
				   error.empty() != expected.empty() || target.finish());
		});
	};
	EXPECT_EQ(outcome(SYS_reboot, 0, ""), 0);
	EXPECT_EQ(outcome(SYS_memfd_create, 0, "may forbid system call 319"), 0);
	EXPECT_EQ(outcome(SYS_reboot, SYS_mmap, "cannot be read"), 0);
}

} // namespace
} // namespace nee
