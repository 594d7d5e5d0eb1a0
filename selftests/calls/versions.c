// SPDX-License-Identifier: GPL-2.0
/* Calls both versions of the functions in versions_library.c. */
#include "tally.h"

long by_call(long), by_jump(long), by_stub(long);
long old_by_call(long), old_by_jump(long), old_by_stub(long);

asm(".symver old_by_call, by_call@OLD; .symver old_by_jump, by_jump@OLD;"
    ".symver old_by_stub, by_stub@OLD");

static long by_call_calls, by_jump_calls, by_stub_calls;

int main(void)
{
	for (long i = 0; i < 10; i++) {
		TALLY(by_call), old_by_call(i), TALLY(by_call), by_call(i);
		TALLY(by_jump), old_by_jump(i), TALLY(by_jump), by_jump(i);
		TALLY(by_stub), old_by_stub(i), TALLY(by_stub), by_stub(i);
	}
	REPORT(by_call), REPORT(by_jump), REPORT(by_stub);
	return 0;
}
