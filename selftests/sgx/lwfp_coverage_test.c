// SPDX-License-Identifier: GPL-2.0
/* Which of the instructions in real code a site accepts, in an enclave and out. See corpus/. */
#include "../lwfp/lib/harness.h"

#include <libgen.h>

#include "probed.h"

#define STRIDE		16
#define BATCH		256
#define WHOLE_BATCHES	4

FIXTURE(code)
{
	FILE *list;
};

FIXTURE_VARIANT(code)
{
	const char *name;
	/* The least share, in thousandths */
	int in_process, in_enclave;
};

FIXTURE_VARIANT_ADD(code, gcc) { "gcc", 1000, 1000 };
FIXTURE_VARIANT_ADD(code, clang) { "clang", 1000, 1000 };
FIXTURE_VARIANT_ADD(code, rustc) { "rustc", 1000, 1000 };
FIXTURE_VARIANT_ADD(code, libc) { "libc.so.6", 999, 985 };
FIXTURE_VARIANT_ADD(code, libstdcxx) { "libstdc++.so.6", 999, 990 };
FIXTURE_VARIANT_ADD(code, node) { "node", 999, 990 };

FIXTURE_SETUP(code)
{
	char *path;

	ASSERT_LT(0,
		  asprintf(&path, "%s/%s.sites", dirname(strdup(subject_path())), variant->name));
	self->list = fopen(path, "r");
	if (!self->list)
		SKIP(return, "%s was not installed when the tests were built", variant->name);
}

FIXTURE_TEARDOWN(code)
{
}

static struct {
	long count;
	char text[160];
} rows[BATCH];

/* Returns how many instructions it has put in @code. */
static int read_batch(FILE *list, __u8 *code)
{
	const char *format = "%ld %30s %159[^\n]%*[^\n]";
	char hex[2 * STRIDE];
	int nr = 0;

	memset(code, 0, BATCH * STRIDE);
	while (nr < BATCH && fscanf(list, format, &rows[nr].count, hex, rows[nr].text) == 3) {
		for (int i = 0; hex[2 * i]; i++)
			code[nr * STRIDE + i] = strtol((char []){ hex[2 * i], hex[2 * i + 1], 0 },
						       NULL, 16);
		nr++;
	}
	must(nr == BATCH || feof(list));
	return nr;
}

/* The sites are in the enclave if @inside is set. */
static void expect_share(struct __test_metadata *_metadata, FILE *list, __u8 *inside, int least)
{
	__u8 *code = map_pages(BATCH * STRIDE / PAGE, RWX);
	struct lwfp_site *sites = site_array(inside ?: code, STRIDE, BATCH);
	long total = 0, accepted = 0;
	int nr;

	for (long batch = 0; (nr = read_batch(list, code)); batch++) {
		int set;

		/* A slow kernel gets a sample of a long list. */
		if (batch >= WHOLE_BATCHES && batch % scaled_interval(1))
			continue;
		set = open_set(0);
		ASSERT_TRUE(!inside || debug_write(inside, code, nr * STRIDE));
		ASSERT_LT(0, on_sites(set, LWFP_IOC_ADD, 0, sites, nr));
		close(set);
		for (int i = 0; i < nr; i++) {
			total += rows[i].count;
			accepted += sites[i].status ? 0 : rows[i].count;
			if (sites[i].status)
				TH_LOG("%s: %ld of %s", strerror(-sites[i].status), rows[i].count,
				       rows[i].text);
		}
	}
	TH_LOG("%ld of %ld accepted", accepted, total);
	ASSERT_LT(0, total);
	EXPECT_LE(least * total, 1000 * accepted);
}

TEST_F(code, is_accepted_in_a_process)
{
	expect_share(_metadata, self->list, NULL, variant->in_process);
}

TEST_F(code, is_accepted_in_an_enclave)
{
	load_probed(OPTIONS(.heap_pages = BATCH * STRIDE / PAGE));
	expect_share(_metadata, self->list, data, variant->in_enclave);
}

TEST_HARNESS_MAIN
