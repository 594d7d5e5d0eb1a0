// SPDX-License-Identifier: GPL-2.0
/* Prints the nanoseconds that a call of each function takes, and then its number of calls. */
#include <stdio.h>

#include "../calls.h"

int main(void)
{
	printf("%ld ", cost_of(on_nop));
	printf("%ld ", cost_of(on_push));
	printf("%ld %d\n", cost_of(on_mov), 3 * BATCHES * BATCH);
	return 0;
}
