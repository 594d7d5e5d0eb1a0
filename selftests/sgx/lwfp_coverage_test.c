// SPDX-License-Identifier: GPL-2.0
/* Which of the instructions in real code a site in an enclave accepts. See corpus/. */
#include <kselftest_harness.h>
#include <libgen.h>

#include "probed.h"

#define STRIDE		16
#define MAX_SITES	4096

FIXTURE(code)
{
};

FIXTURE_VARIANT(code)
{
	const char *name;
	int percent;
};

FIXTURE_VARIANT_ADD(code, gcc) { "gcc", 100 };
FIXTURE_VARIANT_ADD(code, clang) { "clang", 100 };
FIXTURE_VARIANT_ADD(code, rustc) { "rustc", 100 };
FIXTURE_VARIANT_ADD(code, libc) { "libc.so.6", 99 };
FIXTURE_VARIANT_ADD(code, libstdcxx) { "libstdc++.so.6", 99 };

FIXTURE_SETUP(code)
{
	load_probed(OPTIONS(.heap_pages = MAX_SITES * STRIDE / PAGE));
}

FIXTURE_TEARDOWN(code)
{
}

static struct {
	long count;
	char *text;
} rows[MAX_SITES];

/* Puts each instruction of the list in the enclave, and returns how many there are. */
static int install_list(FILE *list)
{
	char hex[2 * STRIDE];
	int nr;

	for (nr = 0; fscanf(list, "%ld %30s %m[^\n]", &rows[nr].count, hex, &rows[nr].text) == 3; nr++) {
		__u8 bytes[STRIDE] = {};

		must(nr + 1 < MAX_SITES);
		for (int i = 0; hex[2 * i]; i++)
			must(sscanf(hex + 2 * i, "%2hhx", &bytes[i]) == 1);
		must(debug_write(data + nr * STRIDE, bytes, sizeof(bytes)));
	}
	must(feof(list));
	return nr;
}

TEST_F(code, is_accepted)
{
	long total = 0, accepted = 0;
	struct lwfp_site *sites;
	char *path;
	FILE *list;
	int nr;

	ASSERT_LT(0, asprintf(&path, "%s/%s.sites", dirname(strdup(subject_path())), variant->name));
	list = fopen(path, "r");
	if (!list)
		SKIP(return, "%s was not installed when the tests were built", variant->name);
	nr = install_list(list);
	sites = site_array(data, STRIDE, nr);
	ASSERT_LT(0, on_sites(open_set(0), LWFP_IOC_ADD, 0, sites, nr));

	for (int i = 0; i < nr; i++) {
		total += rows[i].count;
		if (!sites[i].status) {
			accepted += rows[i].count;
			continue;
		}
		TH_LOG("refused %ld of: %s", rows[i].count, rows[i].text);
		EXPECT_EQ(-EOPNOTSUPP, sites[i].status);
	}
	TH_LOG("%s: %ld of %ld accepted", variant->name, accepted, total);
	EXPECT_LE(variant->percent * total, 100 * accepted);
}

TEST_HARNESS_MAIN
