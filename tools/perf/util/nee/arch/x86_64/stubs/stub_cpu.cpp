// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/stubs/stub_cpu.hpp"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <sys/auxv.h>

namespace nee::arch {
namespace {

uint32_t cpu_features(uint32_t leaf, bool in_ecx)
{
	uint32_t a = 0, b = 0, c = 0, d = 0;
	__get_cpuid_count(leaf, 0, &a, &b, &c, &d);
	return in_ecx ? c : d;
}

} // namespace

bool has_rdpid()
{
	static const bool has = cpu_features(7, true) & bit_RDPID;
	return has;
}

bool has_lzcnt()
{
	static const bool has = cpu_features(0x80000001, true) & bit_LZCNT;
	return has;
}

bool stubs_can_time()
{
	constexpr uint32_t RDTSCP = 1U << 27;
	return cpu_features(0x80000001, false) & RDTSCP;
}

bool stubs_can_read_segments()
{
	return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

// Where CPUID shows no SGX at all, an enclave is the SGX model's.
bool stubs_can_time_in_enclaves()
{
	constexpr uint32_t SGX_LEAF = 0x12, SGX2 = 1 << 1;
	uint32_t abilities = 0, features = 0, unused = 0;
	__get_cpuid_count(7, 0, &unused, &features, &unused, &unused);
	__get_cpuid_count(SGX_LEAF, 0, &abilities, &unused, &unused, &unused);
	return stubs_can_read_segments() && (!(features & bit_SGX) || abilities & SGX2);
}

uint64_t read_tsc()
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

} // namespace nee::arch
