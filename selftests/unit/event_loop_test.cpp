// SPDX-License-Identifier: GPL-2.0
#include "nee/base/event_loop.hpp"

#include <gtest/gtest.h>
#include <sys/eventfd.h>

#include "nee/base/system.hpp"

namespace nee {
namespace {

TEST(EventLoop, AHandlerThatHasBeenForgottenDoesNotRunThoughItWasReady)
{
	EventLoop loop;
	const Fd first(eventfd(1, 0)), second(eventfd(1, 0));
	int runs = 0;
	loop.on_readable(first.get(), [&] {
		loop.forget(first.get());
		loop.forget(second.get());
		runs++;
	});
	loop.on_readable(second.get(), [&] { runs += 10; });
	ASSERT_TRUE(loop.turn());
	EXPECT_EQ(runs, 1);
}

TEST(EventLoop, NoTimerRunsAfterAStop)
{
	EventLoop loop;
	int stopping = 0, other = 0;
	loop.every(1, [&] {
		stopping++;
		loop.stop();
	});
	loop.every(1, [&] { other++; });
	ASSERT_TRUE(loop.run());
	EXPECT_EQ(stopping, 1);
	EXPECT_EQ(other, 0);
}

} // namespace
} // namespace nee
