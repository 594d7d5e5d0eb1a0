// SPDX-License-Identifier: GPL-2.0
// The guest has no PMU, so the choices that bear on hardware counters are tested alone.
#include <gtest/gtest.h>

#include "nee/probe/enclave_counters.hpp"

namespace nee {
namespace {

std::vector<Enclave> enclaves(std::initializer_list<Enclave::Mode> modes)
{
	std::vector<Enclave> all;

	for (const Enclave::Mode mode : modes)
		all.emplace_back().mode = mode;
	return all;
}

TEST(EnclaveCounters, CyclesAreSampledOnlyWhereEveryEnclaveCanOptIn)
{
	using Mode = Enclave::Mode;

	EXPECT_EQ(event_for_enclaves(enclaves({Mode::Debug, Mode::Debug}), true), "cycles");
	EXPECT_EQ(event_for_enclaves(enclaves({Mode::Debug, Mode::Production}), true), "cpu-clock");
	EXPECT_EQ(event_for_enclaves(enclaves({Mode::Debug}), false), "cpu-clock");
}

TEST(EnclaveCounters, ATargetThatHasYetToStartMayHaveAnyEnclave)
{
	EXPECT_EQ(event_for_enclaves(std::nullopt, true), "cpu-clock");
}

TEST(EnclaveCounters, WithoutAnEnclavePerfChooses)
{
	EXPECT_EQ(event_for_enclaves(enclaves({}), true), "");
}

TEST(EnclaveCounters, OnlyTheCoresCountersStop)
{
	const auto stops = [](uint32_t type) {
		perf_event_attr attr = {};

		attr.type = type;
		return stops_in_enclaves(attr);
	};

	EXPECT_TRUE(stops(PERF_TYPE_HARDWARE));
	EXPECT_TRUE(stops(PERF_TYPE_HW_CACHE));
	EXPECT_TRUE(stops(PERF_TYPE_RAW));
	EXPECT_FALSE(stops(PERF_TYPE_SOFTWARE));
	EXPECT_FALSE(stops(PERF_TYPE_TRACEPOINT));
}

} // namespace
} // namespace nee
