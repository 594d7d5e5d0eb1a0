// SPDX-License-Identifier: GPL-2.0
// The guest has no PMU, so precise samples are made up, as PEBS leaves them after an exit.
#include <gtest/gtest.h>

#include <linux/lwfp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/arch/x86_64/enclave_abi.hpp"
#include "nee/base/system.hpp"
#include "nee/record/enclave/enclave_states.hpp"

namespace nee {
namespace {

constexpr uint32_t TID = 7;
constexpr uint64_t EXIT_POINTER = 0x7fff00001000, TCS = 0x40020000, INSIDE = 0x40001234;
constexpr uint64_t ERESUME = 3, STATE_TIME = 200;

class EnclaveJoin : public testing::Test {
protected:
	EnclaveJoin()
	{
		state_.size = sizeof(state_);
		state_.regs[arch::INSTRUCTION_POINTER] = INSIDE + 8;
		states_.note({NEE_RING_STATE, 0, TID, STATE_TIME, EXIT_POINTER, 0,
			      reinterpret_cast<const char *>(&state_), sizeof(state_)});
		states_.finish_index();
	}

	std::vector<EnclaveFrame> join(uint64_t ip, uint64_t exit_pointer, uint64_t time)
	{
		registers_[PERF_REG_X86_AX] = ERESUME;
		registers_[arch::TCS_REGISTER] = TCS;
		registers_[arch::EXIT_POINTER_REGISTER] = exit_pointer;
		registers_[arch::INSTRUCTION_POINTER] = sample_.ip = ip;
		sample_.tid = TID;
		sample_.time = time;
		sample_.in_user_mode = true;
		sample_.user_regs = registers_.data();
		return states_.frames_of(sample_);
	}

	lwfp_enclave_state state_ = {};
	EnclaveStates states_;
	arch::RegisterValues registers_{};
	nee_sample sample_ = {};
};

TEST_F(EnclaveJoin, APreciseSampleIsJoinedAndItsHostUnwoundFromTheExitPointer)
{
	const std::vector<EnclaveFrame> frames = join(INSIDE, EXIT_POINTER, STATE_TIME - 1);

	ASSERT_EQ(frames.size(), 1U);
	EXPECT_EQ(frames[0].frame.ip(), INSIDE + 8);
	EXPECT_EQ(sample_.ip, INSIDE);
	EXPECT_EQ(sample_.user_regs[arch::INSTRUCTION_POINTER], EXIT_POINTER);
	EXPECT_TRUE(states_.warnings().empty());
}

TEST_F(EnclaveJoin, APreciseSampleWithoutItsStateIsCounted)
{
	EXPECT_TRUE(join(INSIDE, EXIT_POINTER, STATE_TIME + 1).empty());
	EXPECT_EQ(states_.warnings().size(), 1U);
}

TEST_F(EnclaveJoin, TheHostsOwnCodeIsNotTakenForOne)
{
	EXPECT_TRUE(join(EXIT_POINTER + 8, EXIT_POINTER, STATE_TIME - 1).empty());
	// Just after a system call that has returned 3.
	EXPECT_TRUE(join(INSIDE, INSIDE, STATE_TIME - 1).empty());
	EXPECT_TRUE(join(INSIDE, 0, STATE_TIME - 1).empty());
	EXPECT_TRUE(states_.warnings().empty());
}

TEST(EnclaveStops, ASampleFromLongBeforeTheStopsBeganTakesNoneOfThem)
{
	const Fd file(memfd_create("stops", 0));
	EnclaveStop stop = {};
	EnclaveStops stops;

	stop.frames_size = 1;
	for (stop.time = NS_PER_SECOND; stop.time < 2 * NS_PER_SECOND; stop.time += NS_PER_MS) {
		ASSERT_EQ(write(file.get(), &stop, sizeof(stop)), ssize_t(sizeof(stop)));
		ASSERT_EQ(write(file.get(), "", 1), 1);
	}
	ASSERT_TRUE(stops.load(file.get(), 0));

	const auto is_joined = [&](uint64_t ms) {
		nee_sample sample = {};

		sample.time = ms * NS_PER_MS;
		sample.user_regs = stop.host_regs;
		return !stops.substitute(sample).empty();
	};

	EXPECT_FALSE(is_joined(900));
	EXPECT_TRUE(is_joined(995));
	EXPECT_TRUE(is_joined(1500));
}

} // namespace
} // namespace nee
