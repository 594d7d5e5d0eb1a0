// SPDX-License-Identifier: GPL-2.0
/* Functions that are inlined at some of their calls, or at all. */
#include <string.h>

#include "tally.h"

static long sometimes_calls, always_calls, unrolled_calls, add_calls, never_calls;
static volatile long sink, rounds = 23;
static char buffer[64];

void sometimes(long amount)
{
	sink += amount;
}

static void always(long amount)
{
	sink ^= amount;
}

static void unrolled(long amount)
{
	sink -= amount;
}

/* DWARF keeps a name this short in the die itself. */
static void add(long amount)
{
	sink |= amount;
}

NOINLINE void never(void)
{
	sink++;
}

void (*volatile indirect)(long) = sometimes;

NOINLINE void in_another(long count)
{
	for (long i = 0; i < count; i++)
		always(i);
}

int main(void)
{
	const long count = rounds;

	for (long i = 0; i < count; i++) {
		sometimes(i);
		indirect(i);
		always(i);
		add(i);
		never();
		memset(buffer, 0, count);
	}
	in_another(count);
#ifndef __clang__
#pragma GCC unroll 4
#endif
	for (long i = 0; i < count; i++)
		unrolled(i);

	sometimes_calls = always_calls = 2 * count;
	unrolled_calls = add_calls = never_calls = count;
	REPORT(sometimes), REPORT(always), REPORT(unrolled), REPORT(add), REPORT(never);
	return buffer[sink & 1];
}
