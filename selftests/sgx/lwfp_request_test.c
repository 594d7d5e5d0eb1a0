// SPDX-License-Identifier: GPL-2.0
/* The requests that concern enclaves, and what they refuse. */
#include "../lwfp/lib/harness.h"

#include "probed.h"

TEST(enclaves_are_listed_in_address_order)
{
	struct lwfp_enclave_info infos[2], *debug, *production;
	int set = open_set(0);
	struct enclave other;

	EXPECT_EQ(0, list_enclaves(set, 0, infos, 2, NULL));
	load(OPTIONS(.threads = 3, .ssa_frame_pages = 2, .image_page = 16));
	ASSERT_EQ(0, enclave_load(&other, subject_path(), OPTIONS(.production = true)));
	EXPECT_EQ(2, list_enclaves(set, 0, NULL, 0, NULL));
	ASSERT_EQ(2, list_enclaves(set, 0, infos, 2, NULL));

	debug = &infos[enclave.base > other.base];
	EXPECT_EQ((long)enclave.base, debug->base);
	EXPECT_EQ(enclave.size, debug->len);
	EXPECT_EQ(LWFP_ENCLAVE_DEBUG | LWFP_ENCLAVE_INITIALIZED, debug->flags);
	EXPECT_EQ(3, debug->threads);
	EXPECT_EQ(2, debug->ssa_frame_pages);
	production = &infos[enclave.base < other.base];
	EXPECT_EQ((long)other.base, production->base);
	EXPECT_EQ(LWFP_ENCLAVE_INITIALIZED, production->flags);
	EXPECT_EQ(1, production->threads);

	enclave_unload(&other);
	EXPECT_EQ(1, list_enclaves(set, 0, infos, 2, NULL));
	EXPECT_EQ(-EFAULT, list_enclaves(set, 0, NULL, 1, NULL));
}

TEST(reading_hides_breakpoints_and_stops_at_a_gap)
{
	struct snippet snippet = copied_triple();
	__u8 *site, bytes[64];
	int set;

	load_probed(OPTIONS());
	site = install(snippet);
	set = probe(site);
	ASSERT_EQ(snippet.size, read_original(open_set(0), 0, site, bytes, snippet.size));
	EXPECT_EQ(0, memcmp(bytes, snippet.bytes, snippet.size));
	ASSERT_EQ(0, munmap(data + DATA_PAGES * PAGE, PAGE));
	EXPECT_EQ(5, read_original(set, 0, data + DATA_PAGES * PAGE - 5, bytes, sizeof(bytes)));
	EXPECT_EQ(-EFAULT, read_original(set, 0, tcs + PAGE / 2, bytes, sizeof(bytes)));
}

TEST(sites_in_enclaves_are_listed_last)
{
	__u8 *outside = map_triple();
	struct lwfp_site *sites, listed[3];
	int set = probe(outside);

	load_probed(OPTIONS());
	poke(data, 0x9090);
	sites = site_array(data, 1, 2);
	ASSERT_EQ(2, on_sites(set, LWFP_IOC_ADD, 0, sites, 2));
	ASSERT_EQ(3, on_sites(set, LWFP_IOC_LIST, 0, listed, 3));
	EXPECT_EQ((long)outside, listed[0].addr);
	EXPECT_EQ(0, memcmp(sites, listed + 1, 2 * sizeof(*sites)));
	EXPECT_EQ(3, set_info(set).live);
}

TEST(bad_sites_are_refused_and_change_nothing)
{
	__u8 *last_byte;
	int set;

	load_probed(OPTIONS());
	set = open_set(0);
	last_byte = data + DATA_PAGES * PAGE - 1;
	ASSERT_TRUE(debug_write(last_byte, "\xe8", 1));

	EXPECT_EQ(-EOPNOTSUPP, add_site(set, 0, INSTALL("", "rep stosb", "")));
	EXPECT_EQ(-EOPNOTSUPP, add_site(set, 0, INSTALL("", "push ax", "")));
	EXPECT_EQ(-EOPNOTSUPP, add_site(set, 0, INSTALL("", "enclu", "")));
	EXPECT_EQ(-EOPNOTSUPP, add_site(set, 0, INSTALL("", "syscall", "")));
	EXPECT_EQ(-EOPNOTSUPP, add_site(set, 0, INSTALL("", "vaddps ymm0, ymm1, ymm2", "")));
	EXPECT_EQ(-EOPNOTSUPP, add_site(set, 0, INSTALL("", ".byte 0xf0; mov [rax], eax", "")));
	EXPECT_EQ(-EILSEQ, add_site(set, 0, INSTALL("", ".byte 0x06", "")));
	EXPECT_EQ(-ENOEXEC, add_site(set, 0, ssa_frame(0)));
	EXPECT_EQ(-EFAULT, add_site(set, 0, tcs));
	EXPECT_EQ(-EFAULT, add_site(set, 0, last_byte));
	EXPECT_FALSE(opted_in(0));
}

TEST(a_production_enclave_is_refused)
{
	int set = open_set(0);
	__u8 *site, byte;

	load(OPTIONS(.production = true));
	site = (__u8 *)ecall(ECALL_SITE, SNIPPET_NOP);
	EXPECT_EQ(-EPERM, add_site(set, 0, site));
	EXPECT_EQ(-EPERM, add_marker(set, 0, site));
	EXPECT_EQ(-EPERM, open_at(site, 0));
	EXPECT_EQ(-EPERM, read_original(set, 0, site, &byte, 1));
	EXPECT_EQ(marks_sum(), ecall(ECALL_RUN, SNIPPET_NOP));
}

TEST(bad_source_events)
{
	EXPECT_EQ(-EINVAL, open_set(0, .config = SOURCE(OPT_IN) + SOURCE(AEX)));
	EXPECT_EQ(-EINVAL, open_set(0, .config = SOURCE(AEX), .config2 = 8));
	EXPECT_EQ(-EINVAL, open_set(0, .config = SOURCE(ENCLAVE_STATE),
				    .config2 = LWFP_MAX_ENCLAVE_STACK + 1));
	EXPECT_EQ(-EINVAL, open_set(0, .config = SOURCE(ENCLAVE_STATE),
				    .sample_type = PERF_SAMPLE_CALLCHAIN));
	EXPECT_GT(0, add_site(open_set(0, .config = SOURCE(AEX)), 0, map_triple()));
}

TEST(a_watch_holds_the_loader_at_einit_and_at_its_mappings)
{
	bool initialized = false, armed = false;
	struct lwfp_notice notice;
	struct child child;
	int set, watch;

	lay_out_probed(OPTIONS());
	put_code((__u8 *)enclave.contents + (enclave.heap - enclave.base), copied_triple());
	if (start_child(&child)) {
		launch();
		_exit(run((__u8 *)enclave.heap, 5));
	}
	set = open_set(child.pid);
	watch = open_watch(set, child.pid, 1U << LWFP_NOTICE_MAP, 0, LWFP_MAX_HOLD_MS);
	resume(&child);

	while (!armed) {
		ASSERT_EQ(sizeof(notice), read(watch, &notice, sizeof(notice)));
		if (notice.addr == (long)enclave.base && notice.len == enclave.size)
			initialized = true;
		else if (notice.addr == (long)enclave.heap)
			armed = with_site(set, child.pid, enclave.heap) >= 0;
		ASSERT_EQ(0, request(watch, LWFP_IOC_RELEASE, (void *)notice.id));
	}
	close(watch);
	EXPECT_TRUE(initialized);
	EXPECT_EQ(W_EXITCODE(15, 0), await_status(child.pid));
	EXPECT_EQ(1, hits(set));
}

TEST_HARNESS_MAIN
