// SPDX-License-Identifier: GPL-2.0
#include "nee/record/bpf_profile.hpp"

#include <gmock/gmock.h>
#include <linux/perf_event.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

using testing::ElementsAre;

struct BpfCodeTest : testing::Test {
	void add(uint64_t start, uint32_t size, const char *name, uint32_t tid = 0)
	{
		code.on_symbol({start, size, name, tid, false, size == 0x1000});
	}

	void sample(std::vector<uint64_t> chain)
	{
		nee_sample sample = {};
		sample.measures_time = true;
		sample.ip = chain[0];
		chain.insert(chain.begin(), PERF_CONTEXT_KERNEL);
		sample.chain = chain.data();
		sample.chain_size = chain.size();
		profile.add(sample, code);
	}

	std::vector<std::string> written;
	BpfCode code{[this](const nee_bpf_symbol &symbol) {
		written.push_back(
			format("%c%s %x", symbol.gone ? '-' : '+', symbol.name, symbol.size));
	}};
	BpfProfile profile;
};

TEST_F(BpfCodeTest, ATrampolineGivesWayToItsNeighbours)
{
	add(0x1400, 0x40, "bpf_prog_aa_old");
	add(0x1000, 0x1000, "bpf_trampoline_1");
	add(0x1100, 0x40, "bpf_prog_bb_new");
	EXPECT_THAT(written, ElementsAre("+bpf_prog_aa_old 40", "+bpf_trampoline_1 400",
					 "-bpf_trampoline_1 400", "+bpf_trampoline_1 100",
					 "+bpf_prog_bb_new 40"));
	EXPECT_EQ(code.find(0x113f)->name(), "new");
	EXPECT_EQ(code.find(0x1140), nullptr);
}

TEST_F(BpfCodeTest, AnAddressThatIsReusedLosesItsOldName)
{
	add(0x1000, 0x80, "bpf_prog_aa_old");
	add(0x1040, 0x80, "bpf_prog_bb_new");
	EXPECT_THAT(written, ElementsAre("+bpf_prog_aa_old 80", "-bpf_prog_aa_old 80",
					 "+bpf_prog_bb_new 80"));
}

TEST_F(BpfCodeTest, TimeGoesToTheInnermostProgramAndWhatItCalled)
{
	add(0x1000, 0x40, "bpf_prog_aa_main", 7);
	add(0x2000, 0x40, "bpf_prog_bb_other", 8);
	add(0x3000, 0x40, "bpf_prog_cc_part", 7);
	code.on_load(7, 70);
	code.on_load(8, 80);
	sample({0x3001, 0x1001});
	sample({0x301, 0x101, 0x3001, 0x1001, 0x2001});
	sample({0x101, 0x1001});
	sample({0x201, 0x1001});
	sample({0x301});
	profile.set_programs(code.programs());

	EXPECT_EQ(
		profile.text(profile.sampled(),
			     "100 T bpf_get_prandom_u32\n200 t htab_map_lookup_elem\n300 t leaf\n"),
		"\nmain (BPF program 70): 4 samples, 80.00% of all\n"
		"    50.0%         2  helper: bpf_get_prandom_u32\n"
		"    25.0%         1  map look-ups: htab_map_lookup_elem\n"
		"    25.0%         1  own code: part\n");
}

} // namespace
} // namespace nee
