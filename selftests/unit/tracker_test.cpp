// SPDX-License-Identifier: GPL-2.0
/*
 * The tracker and the session on a fake back end. Their processes are real: copies of this
 * program that fork and exec when they are told to. The test makes up the notices.
 */
#include "nee/probe/tracker.hpp"

#include <csignal>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake_backend.hpp"
#include "nee/probe/session.hpp"
#include "nee/target/command.hpp"

extern "C" __attribute__((noinline, used)) int tracked_function(int value)
{
	return value + 1;
}

namespace nee {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const uint64_t SITE = reinterpret_cast<uintptr_t>(tracked_function);
constexpr const char *PROBE = "elwfp:tracked_function+0";

// It and its descendants end when it is destroyed.
class Subject {
public:
	enum Order : char {
		FORK, // a child that waits
		FORK_AND_COLLECT,
		EXEC
	};

	Subject()
	{
		int ends[2];
		socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
		orders_.reset(ends[0]);
		const Fd theirs(ends[1]);
		pid_ = fork();
		if (!pid_)
			obey(theirs.get());
		setpgid(pid_, pid_);
	}

	~Subject()
	{
		kill(-pid_, SIGKILL);
		waitpid(pid_, nullptr, 0);
	}

	pid_t pid() const { return pid_; }

	// Returns the pid of the child, or of the new program.
	pid_t tell(Order order) const
	{
		char answer[16] = {};
		send(orders_.get(), &order, 1, MSG_NOSIGNAL);
		recv(orders_.get(), answer, sizeof(answer) - 1, 0);
		return pid_t(strtol(answer, nullptr, 10));
	}

private:
	[[noreturn]] static void obey(int orders)
	{
		dup2(orders, STDIN_FILENO);
		dup2(orders, STDOUT_FILENO);
		for (Order order; read(orders, &order, 1) == 1;) {
			if (order == EXEC)
				execl("/bin/sh", "sh", "-c", "echo $$; read line", nullptr);
			const pid_t child = fork();
			if (!child)
				_exit(order == FORK ? pause() : 0);
			if (order == FORK_AND_COLLECT)
				waitpid(child, nullptr, 0);
			dprintf(orders, "%d", child);
		}
		_exit(0);
	}

	pid_t pid_;
	Fd orders_;
};

std::vector<EventSpec> events_of(const char *text)
{
	return *parse_event_list(text);
}

class TrackerTest : public testing::Test {
protected:
	Status attach(const char *event = PROBE)
	{
		target.pid = subject.pid();
		router = fake_router({&kernel});
		probes = NEE_TRY(ProbeList::create(events_of(event), router.get(), target.inherit));
		tracker = NEE_TRY(Tracker::open(target.pid, target, *router, probes, true));
		return {};
	}

	Status attach_with_watch(const char *event = PROBE)
	{
		kernel.traits.watches = true;
		return attach(event);
	}

	void notify(Notice::Type type, pid_t pid)
	{
		kernel.notify({type, ++last_notice, pid, subject.pid(), {}, {}});
		tracker->take_notices();
	}

	std::string inexact() const { return probes.events().front().inexact(); }

	std::vector<CodeRecord::Type> life_of(pid_t pid) const
	{
		std::vector<CodeRecord::Type> steps;
		for (const CodeRecord &record : tracker->log()) {
			if (record.pid == pid && !record.unit)
				steps.push_back(record.type);
		}
		return steps;
	}

	Subject subject;
	Target target;
	FakeKernel kernel;
	std::unique_ptr<Router> router;
	ProbeList probes;
	std::unique_ptr<Tracker> tracker;
	uint64_t last_notice = 0;
};

TEST_F(TrackerTest, ArmsTheChildrenThatExistAlready)
{
	const pid_t child = subject.tell(Subject::FORK);
	ASSERT_TRUE(attach());
	tracker->poll();
	EXPECT_THAT(kernel.addresses(subject.pid()), ElementsAre(SITE));
	EXPECT_THAT(kernel.addresses(child), ElementsAre(SITE));
	EXPECT_EQ(inexact(), "");
}

TEST_F(TrackerTest, LeavesChildrenAloneWithoutInherit)
{
	target.inherit = false;
	subject.tell(Subject::FORK);
	ASSERT_TRUE(attach());
	subject.tell(Subject::FORK);
	subject.tell(Subject::FORK_AND_COLLECT);
	tracker->poll();
	EXPECT_EQ(kernel.sites.size(), 1U);
	EXPECT_EQ(inexact(), "");
}

TEST_F(TrackerTest, AHeldChildIsArmedInTimeAndReleased)
{
	ASSERT_TRUE(attach_with_watch());
	const pid_t child = subject.tell(Subject::FORK);
	notify(Notice::Type::Fork, child);
	EXPECT_THAT(kernel.addresses(child), ElementsAre(SITE));

	notify(Notice::Type::Exit, child);
	EXPECT_THAT(kernel.addresses(child), IsEmpty());
	EXPECT_THAT(kernel.released, ElementsAre(1, 2));
	EXPECT_THAT(life_of(child), ElementsAre(CodeRecord::Type::Fork, CodeRecord::Type::Exit));
	EXPECT_EQ(inexact(), "");
}

TEST_F(TrackerTest, AChildThatIsFoundByPollingIsArmedAndMarks)
{
	ASSERT_TRUE(attach());
	const pid_t child = subject.tell(Subject::FORK);
	tracker->poll();
	EXPECT_THAT(kernel.addresses(child), ElementsAre(SITE));
	EXPECT_THAT(inexact(), HasSubstr("child " + std::to_string(child)));
}

// It may run another program between two polls.
TEST_F(TrackerTest, WithoutAWatchEvenAChildThatInheritsItsSitesMarks)
{
	kernel.traits.general = true;
	ASSERT_TRUE(attach());
	const pid_t child = subject.tell(Subject::FORK);
	tracker->poll();
	EXPECT_THAT(inexact(), HasSubstr(std::to_string(child)));
}

TEST_F(TrackerTest, AChildThatComesAndGoesBetweenTwoPollsMarks)
{
	ASSERT_TRUE(attach());
	subject.tell(Subject::FORK_AND_COLLECT);
	tracker->poll();
	EXPECT_THAT(inexact(), HasSubstr("came and went"));
}

TEST_F(TrackerTest, AnExecEndsTheOldProgramsSites)
{
	ASSERT_TRUE(attach());
	ASSERT_EQ(subject.tell(Subject::EXEC), subject.pid());
	tracker->poll();
	EXPECT_THAT(kernel.sites, IsEmpty());
	EXPECT_THAT(life_of(subject.pid()), ElementsAre(CodeRecord::Type::Exec));
	EXPECT_EQ(inexact(), "");
}

TEST_F(TrackerTest, LostNoticesMarkANameAndTheChildIsStillFound)
{
	kernel.traits.general = true;
	ASSERT_TRUE(attach_with_watch());
	const pid_t child = subject.tell(Subject::FORK);
	notify(Notice::Type::Lost, 0);
	EXPECT_THAT(kernel.addresses(child), ElementsAre(SITE));
	EXPECT_THAT(inexact(), HasSubstr("stopped waiting"));
}

TEST_F(TrackerTest, LostNoticesDoNotMarkAnAddressThatChildrenInherit)
{
	kernel.traits.general = true;
	char event[32];
	snprintf(event, sizeof(event), "elwfp:%#llx", static_cast<unsigned long long>(SITE));
	ASSERT_TRUE(attach_with_watch(event));
	notify(Notice::Type::Lost, 0);
	EXPECT_EQ(inexact(), "");
}

TEST_F(TrackerTest, AChildOutlivesTheRunOnlyIfTheRootHasEnded)
{
	subject.tell(Subject::FORK);
	for (const bool root_ended : {false, true}) {
		tracker.reset();
		probes = {};
		ASSERT_TRUE(attach());
		tracker->finish(root_ended);
		EXPECT_EQ(inexact().find("outlived") != std::string::npos, root_ended);
		EXPECT_THAT(kernel.sites, IsEmpty());
	}
}

TEST_F(TrackerTest, AnUnknownNameFailsAtOnceOrWithWaitAtTheEnd)
{
	const Status refused = attach("elwfp:tracked_functino");
	ASSERT_FALSE(refused);
	EXPECT_THAT(refused.error().message, HasSubstr("did you mean 'tracked_function'"));

	probes = {};
	target.wait = true;
	ASSERT_TRUE(attach("elwfp:tracked_functino"));
	tracker->finish(false);
	EXPECT_EQ(tracker->errors().size(), 1U);
}

class SessionTest : public testing::Test {
protected:
	Status open(const char *events)
	{
		session = NEE_TRY(
			Session::open(target, events_of(events), false, fake_router({&kernel})));
		return {};
	}

	Subject subject;
	Target target;
	FakeKernel kernel;
	std::unique_ptr<Session> session;
};

TEST_F(SessionTest, HasAnEventForEachSpecAndListsTheProcessTree)
{
	const pid_t child = subject.tell(Subject::FORK);
	target.pid = subject.pid();
	target.command = {"true"};
	ASSERT_TRUE(open("page-faults,elwfp:tracked_function+0"));
	EXPECT_THAT(session->processes(), ElementsAre(subject.pid(), child));
	ASSERT_EQ(session->events().size(), 2U);
	EXPECT_FALSE(session->events()[0].sites());
	kernel.hits = 7;
	EXPECT_EQ(*session->events()[1].sites()->hits(), 7U);

	ASSERT_TRUE(session->run());
	EXPECT_EQ(session->events()[1].inexact(), "");
	EXPECT_THAT(kernel.sites, IsEmpty());
}

TEST_F(SessionTest, ACommandThatWasNeverStartedIsEnded)
{
	target.command = {"true"};
	ASSERT_TRUE(open("page-faults"));
	const pid_t command = session->pid();
	session.reset();
	EXPECT_EQ(thread_state(command, command), 0);
}

TEST_F(SessionTest, AStopLeavesTheCommandToBeAwaited)
{
	int input[2];
	ASSERT_EQ(pipe(input), 0);
	const Fd reader(input[0]), writer(input[1]);
	target.command = {"sh", "-c", "read status </dev/fd/$0; exit $status",
			  std::to_string(reader.get())};
	ASSERT_TRUE(open("page-faults"));
	session->every(1, [&] { session->stop(); });
	ASSERT_TRUE(session->run());
	session.reset();

	dprintf(writer.get(), "42\n");
	EXPECT_EQ(await_command(), 42);
}

TEST_F(SessionTest, TheFirstSignalGoesToTheCommand)
{
	target.command = {"sleep", "600"};
	ASSERT_TRUE(open("page-faults"));
	raise(SIGTERM);
	ASSERT_TRUE(session->run());
	EXPECT_TRUE(session->interrupted());
	EXPECT_EQ(session->exit_status(), 128 + SIGTERM);
}

} // namespace
} // namespace nee
