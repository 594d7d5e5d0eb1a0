// SPDX-License-Identifier: GPL-2.0
/* Calls both versions of the functions in versions_library.c. */
#include "tally.h"

#define VERSIONS(name)                 \
	long name(long number);        \
	long old_##name(long number);  \
	asm(".symver old_" #name ", " #name "@OLD")

VERSIONS(by_call);
VERSIONS(by_jump);
VERSIONS(by_stub);

static long by_call_calls, by_jump_calls, by_stub_calls;

int main(void)
{
	for (long i = 0; i < 10; i++) {
		CALL(by_call, old_by_call(i));
		CALL(by_call, by_call(i));
		CALL(by_jump, old_by_jump(i));
		CALL(by_jump, by_jump(i));
		CALL(by_stub, old_by_stub(i));
		CALL(by_stub, by_stub(i));
	}
	REPORT(by_call), REPORT(by_jump), REPORT(by_stub);
	return 0;
}
