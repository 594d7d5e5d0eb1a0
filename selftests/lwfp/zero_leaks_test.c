// SPDX-License-Identifier: GPL-2.0
/* Run after the tests of a boot: whatever they did, LWFP now holds nothing. */
#include "helpers.h"
#include "harness.h"

TEST(no_object_is_left)
{
	struct child child;

	if (start_child(&child)) {
		probe(fixed_triple);
		pause_child();
		_exit(0);
	}
	run_to_pause(&child);
	if (lwfp_objects() < 0)
		SKIP(return, "the kernel was not booted with slab_debug=U");
	ASSERT_LT(0, lwfp_objects());
	ASSERT_EQ(0, finish(&child));
	EXPECT_EQ(0, leaked_objects());
}

TEST(no_page_is_pinned)
{
	EXPECT_EQ(0, pinned_pages());
}

TEST_HARNESS_MAIN
