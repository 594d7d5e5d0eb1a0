// SPDX-License-Identifier: GPL-2.0
/*
 * Fires probes whose arguments a compiler places in as many ways as it can, and prints
 * what each hit should carry: a name, then its values, with null for what cannot be read.
 */
#include <pthread.h>
#include <stdio.h>

#include "shapes.h"

struct record {
	long wide;
	int narrow;
	short tiny;
};

HIDDEN struct record global = { -(1L << 40), -7, -300 };
HIDDEN int table[8] = { 10, 11, 12, -13, 14, 15, 16, 17 };
HIDDEN double global_ratio = 0.625;

HIDDEN __thread int thread_count = 5;
HIDDEN __thread struct record thread_record __attribute__((aligned(64))) = { 1, 2, 3 };
HIDDEN __thread short thread_table[7];

/* twin.c has another. */
static int twin = 111;
static const long double one_and_a_half = 1.5;

/* So that no compiler knows a value. */
static volatile long one = 1;

static APART void with_integers(signed char s8, unsigned char u8, short s16, unsigned short u16,
				int s32, unsigned int u32, long s64, unsigned long u64)
{
	STAP_PROBE8(shape, integers, s8, u8, s16, u16, s32, u32, s64, u64);
	printf("integers %d %u %d %u %d %u %ld %lu\n", s8, u8, s16, u16, s32, u32, s64, u64);
}

static APART void constants(void)
{
	STAP_PROBE7(shape, constants, 0, -1, (char)-2, 0xfffffff0U, 0x123456789aL, -0x123456789aL,
		    -1UL);
	printf("constants 0 -1 -2 %u %ld %ld %lu\n", 0xfffffff0U, 0x123456789aL, -0x123456789aL,
	       -1UL);
	STAP_PROBE(shape, none);
	puts("none");
}

static APART void with_indexed(const int *row, const short *shorts, const long *longs, long i)
{
	STAP_PROBE6(shape, indexed, *row, row[3], row[i], row[i - 1], shorts[i - 2], longs[i - 2]);
	printf("indexed %d %d %d %d %d %ld\n", *row, row[3], row[i], row[i - 1], shorts[i - 2],
	       longs[i - 2]);
}

static APART void with_symbols(long i)
{
	STAP_PROBE6(shape, symbols, global.wide, global.narrow, global.tiny, table[3], table[i],
		    &table[1]);
	printf("symbols %ld %d %d %d %d %lu\n", global.wide, global.narrow, global.tiny, table[3],
	       table[i], (unsigned long)&table[1]);
	STAP_PROBE1(shape, twin, twin);
	printf("twin %d\n", twin++);
}

static APART void with_floats(double wide, float narrow)
{
	STAP_PROBE3(shape, floats, wide, narrow, global_ratio);
	printf("floats %f %f %f\n", wide, narrow, global_ratio);
}

static APART void thread_locals(long i)
{
	STAP_PROBE4(shape, tls, thread_count, thread_record.narrow, thread_table[i], thread_table[6]);
	printf("tls %d %d %d %d\n", thread_count, thread_record.narrow, thread_table[i],
	       thread_table[6]);
}

static APART void with_twelve(const int *row, long a, long b)
{
	STAP_PROBE12(shape, twelve, a, b, 3, row[0], row[1], row[2], row[3], row[4], row[5], a + b,
		     -11, global.narrow);
	printf("twelve %ld %ld 3 %d %d %d %d %d %d %ld -11 %d\n", a, b, row[0], row[1], row[2],
	       row[3], row[4], row[5], a + b, global.narrow);
}

static inline __attribute__((always_inline)) void inlined(long value)
{
	STAP_PROBE1(shape, inlined, value);
	printf("inlined %ld\n", value);
}

static APART void inline_thrice(long in_register, const long *in_memory)
{
	inlined(in_register);
	inlined(*in_memory);
	inlined(42);
}

#undef STAP_SDT_ARG_CONSTRAINT
#define STAP_SDT_ARG_CONSTRAINT m

static APART void with_too_wide(const long double *wide, const int *others)
{
	STAP_PROBE3(shape, too_wide, others[0], *wide, others[1]);
	printf("too_wide %d null %d\n", others[0], others[1]);
}

#undef STAP_SDT_ARG_CONSTRAINT
#define STAP_SDT_ARG_CONSTRAINT x

static APART void with_vectors(double wide, float narrow)
{
	STAP_PROBE2(shape, vectors, wide, narrow);
	printf("vectors %f %f\n", wide, narrow);
}

#include "by_hand.inc"

static void *on_thread(void *unused)
{
	thread_count = -6;
	thread_record.narrow = 70000;
	thread_table[2] = -8;
	thread_table[6] = 9;
	thread_locals(2);
	return unused;
}

int main(void)
{
	pthread_t thread;
	static const short shorts[] = { 1, -2, 3 };
	static const long longs[] = { 4, -(5L << 33), 6 };

	with_integers(-100 * one, 200 * one, -30000 * one, 60000 * one, -2000000000 * one,
		      4000000000 * one, -(one << 62), -2 * one);
	constants();
	with_indexed(table, shorts, longs, 3 * one);
	with_symbols(5 * one);
	other_twin();
	with_floats(-2.25 * one, 1024.5f * one);
	with_vectors(0.125 * one, -3.5f * one);
	thread_locals(2 * one);
	if (pthread_create(&thread, NULL, on_thread, NULL) || pthread_join(thread, NULL))
		return 1;
	with_twelve(table, one, 2 * one);
	inline_thrice(7 * one, &longs[one]);
	with_too_wide(&one_and_a_half, &table[one]);
	by_hand();
	return 0;
}
