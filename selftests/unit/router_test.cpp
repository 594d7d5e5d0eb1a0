// SPDX-License-Identifier: GPL-2.0
#include <gmock/gmock.h>
#include <unistd.h>

#include "fake_backend.hpp"

namespace nee {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

FakeKernel::Verdict refuse(uint64_t refused, const char *why, int code = 0)
{
	return [=](uint64_t address) { return address == refused ? Error{why, code} : Status(); };
}

class RouterTest : public testing::Test {
protected:
	RouterTest()
	{
		first_.traits.site_noun = "first";
		second_.traits.site_noun = "second";
	}

	std::vector<Status> add(const std::vector<uint64_t> &addresses)
	{
		std::vector<SiteRequest> sites;
		sites.reserve(addresses.size());
		for (const uint64_t address : addresses)
			sites.push_back({address});
		return set_->add(self_, sites);
	}

	FakeKernel first_, second_;
	const std::unique_ptr<Router> router_ = fake_router({&first_, &second_});
	const std::unique_ptr<RoutedSet> set_ = std::move(*router_->create_set({"event"}));
	const Process self_ = std::move(*Process::open(getpid()));
	const pid_t pid_ = getpid();
};

TEST_F(RouterTest, EachSiteGoesToTheFirstBackEndThatTakesIt)
{
	first_.accepts = refuse(2, "declined");
	first_.arms = refuse(3, "failed");
	for (const Status &outcome : add({1, 2, 3}))
		EXPECT_TRUE(outcome);
	EXPECT_THAT(first_.addresses(pid_), ElementsAre(1));
	EXPECT_THAT(second_.addresses(pid_), ElementsAre(2, 3));
	EXPECT_EQ(set_->describe(), "used 1 first and 2 seconds");
}

TEST_F(RouterTest, ASiteThatNobodyTakesIsToldEveryReason)
{
	first_.accepts = refuse(2, "declined", EROFS);
	second_.arms = refuse(2, "failed", EACCES);
	const std::vector<Status> outcomes = add({1, 2});
	EXPECT_TRUE(outcomes[0]);
	EXPECT_EQ(outcomes[1].error().message, "declined; failed");
	EXPECT_EQ(outcomes[1].error().code, EACCES);
	EXPECT_TRUE(set_->check_room());
}

TEST_F(RouterTest, AGeneralBackEndHasTheLastWord)
{
	first_.traits.general = true;
	first_.arms = refuse(2, "over quota", ENOSPC);
	EXPECT_EQ(add({1, 2})[1].error().message, "over quota");
	EXPECT_EQ(second_.offers, 0U);
	EXPECT_THAT(set_->describe(), IsEmpty());
	EXPECT_TRUE(set_->check_room());
}

TEST_F(RouterTest, RunningOutOfRoomIsAnError)
{
	first_.accepts = refuse(1, "declined");
	second_.arms = refuse(1, "none is free", ENOSPC);
	add({1});
	EXPECT_THAT(set_->check_room().error().message, HasSubstr("none is free"));
}

TEST_F(RouterTest, ButNotIfOnlyTheOddSiteWasLeftToTheLastBackEnd)
{
	first_.arms = refuse(2, "not this instruction");
	second_.arms = refuse(2, "none is free", ENOSPC);
	EXPECT_FALSE(add({1, 2}).back());
	EXPECT_TRUE(set_->check_room());
}

TEST_F(RouterTest, ASiteIsNeverArmedTwice)
{
	first_.arms = refuse(1, "not just now");
	add({1});
	first_.arms = refuse(0, "never");
	EXPECT_TRUE(add({1}).front());
	EXPECT_THAT(first_.addresses(pid_), IsEmpty());
	EXPECT_EQ(set_->describe(), "used 1 second");
}

TEST_F(RouterTest, ASiteMovesOnWhenItsMemoryChangesKind)
{
	add({1});
	first_.accepts = refuse(1, "it is anonymous now");
	EXPECT_TRUE(add({1}).front());
	EXPECT_THAT(first_.addresses(pid_), IsEmpty());
	EXPECT_THAT(second_.addresses(pid_), ElementsAre(1));
}

TEST_F(RouterTest, TotalsAndLossesAreSummed)
{
	first_.hits = 5;
	second_.hits = 7;
	first_.report.unreadable = second_.report.unreadable = 2;
	SetReport report;
	set_->add_to(report);
	EXPECT_EQ(*set_->hits(), 12U);
	EXPECT_EQ(report.unreadable, 4U);
}

TEST_F(RouterTest, RemovalAndExitReachEveryBackEnd)
{
	first_.accepts = [](uint64_t address) { return address < 3 ? Status() : fail("declined"); };
	add({1, 2, 3, 4});
	set_->remove(self_, {1, 3});
	EXPECT_THAT(first_.addresses(pid_), ElementsAre(2));
	EXPECT_THAT(second_.addresses(pid_), ElementsAre(4));
	router_->exit(pid_);
	EXPECT_FALSE(set_->manages(pid_, ALL_ADDRESSES));
}

TEST_F(RouterTest, ProgramsGoOnlyWhereTheyWillRun)
{
	const SetOptions with_program{"event", {}, false, {{-1, 0}}};
	EXPECT_FALSE(router_->create_set(with_program));

	second_.traits.runs_programs = true;
	const auto set = router_->create_set(with_program);
	ASSERT_TRUE(set);
	EXPECT_TRUE((*set)->add(self_, {{1}}).front());
	EXPECT_EQ(first_.offers, 0U);
}

} // namespace
} // namespace nee
