// SPDX-License-Identifier: GPL-2.0
/* Functions that gcc -O3 clones, splits or outlines parts of. */
#include <stdlib.h>

#include "tally.h"

static long scaled_calls, second_of_calls, step_calls, vectors_calls, parallel_calls;
static long rarely_calls, guarded_calls, shortcut_calls;
static volatile long sink, three = 3;

struct pair {
	long first, second;
};

NOINLINE void scaled(long count, long divisor)
{
	TALLY(scaled);
	for (long i = 0; i < count; i++)
		sink += i / divisor;
}

static NOINLINE long second_of(const struct pair *pair)
{
	const long second = pair->second;

	TALLY(second_of);
	return second;
}

/* The C library has a function of this very name, and here there is only a clone. */
static NOINLINE void step(long by, long unused)
{
	TALLY(step);
	sink += by;
}

__attribute__((target_clones("avx2", "sse4.2", "default"))) long vectors(long factor)
{
	TALLY(vectors);
	return sink * factor;
}

NOINLINE void parallel(void)
{
	TALLY(parallel);
#pragma omp parallel num_threads(3)
	sink = 1;
}

#pragma omp declare simd notinbranch
NOINLINE int lanes(int number)
{
	return number * 3;
}

static NOINLINE __attribute__((cold)) void complain(void)
{
	sink--;
}

NOINLINE void rarely(long number)
{
	TALLY(rarely);
	if (number % 4 == 0)
		complain();
	sink++;
}

#define LONG_WORK(number)                                  \
	for (long i = 0; i < number; i++) {                \
		sink += rand() % (i + 1), sink ^= rand();  \
		sink -= rand() / (i + 2), sink |= rand();  \
		sink *= rand() % (i + 3), sink &= rand();  \
		sink += rand() / (i + 4), sink ^= rand();  \
		sink -= rand() % (i + 5), sink |= rand();  \
		sink *= rand() / (i + 6), sink &= rand();  \
	}

/* gcc splits these two after the test, to inline that into their callers. */
void guarded(long number)
{
	if (__builtin_expect(number < 5, 1))
		return;
	LONG_WORK(number)
}

void shortcut(long number)
{
	if (__builtin_expect(number < 6, 1))
		return;
	LONG_WORK(number + 1)
}

void (*volatile call_scaled)(long, long) = scaled;
void (*volatile call_guarded)(long) = guarded;
void (*volatile call_shortcut)(long) = shortcut;

/* The linker drops this, so guarded() is split and has no inlined copy. */
void guard_twice(long one, long other)
{
	guarded(one);
	guarded(other);
}

int table[64];

int main(void)
{
#pragma omp simd
	for (int i = 0; i < 64; i++)
		table[i] = lanes(table[i]);
	sink = lanes(three);
	for (long i = 0; i < 30; i++) {
		struct pair pair = { i, sink };

		scaled(i & 7, 4);
		sink += second_of(&pair) + vectors(i);
		step(i, 0);
		rarely(i);
		CALL(shortcut, shortcut(i % 10 + three - 3));
	}
	for (long i = 0; i < 10; i++) {
		call_scaled(i, three);
		parallel();
		CALL(guarded, call_guarded(i));
		CALL(shortcut, call_shortcut(i));
	}
	REPORT(scaled), REPORT(second_of), REPORT(step), REPORT(vectors), REPORT(parallel);
	REPORT(rarely), REPORT(guarded), REPORT(shortcut);
	return 0;
}
