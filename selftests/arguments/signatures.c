// SPDX-License-Identifier: GPL-2.0
/* A function for each way in which the System V ABI passes and returns a value. */
#include <stdbool.h>
#include <stdint.h>

#include "probed.h"

enum colour { RED = -1, GREEN = 5 };
struct point { int x, y; };
struct mixed { double weight; short count; };
struct pair { long first, second; };
struct large { long a, b, c; };
struct nested { struct point corner; float scale; };
union either { int number; float real; };

volatile long sink;

PROBED int probed_integers(int8_t tiny, uint16_t small, int negative, unsigned int high,
			   long wide, uint64_t huge)
{
	sink = tiny + small + high + wide + huge;
	return negative - 1;
}

PROBED bool probed_kinds(bool yes, char letter, enum colour colour, const char *text,
			 const char *null, void *pointer)
{
	sink = letter + colour + *text + !null + !pointer;
	return !yes;
}

PROBED double probed_floats(float single, int between, double twice)
{
	return single + between + twice;
}

PROBED long probed_stack(long a, long b, long c, long d, long e, long f, int seventh, char eighth,
			 long ninth)
{
	return a + b + c + d + e + f + seventh + eighth + ninth;
}

PROBED struct point probed_small(struct point point, struct mixed mixed, struct nested nested)
{
	return (struct point){ point.y + mixed.count, nested.corner.x };
}

PROBED struct large probed_large(int before, struct large large, int after)
{
	return (struct large){ large.c, before, after };
}

/* The pair does not fit the last register, which the next argument takes. */
PROBED struct mixed probed_overflow(int a, int b, int c, int d, int e, struct pair pair, int last)
{
	return (struct mixed){ 0.5, a + b + c + d + e + pair.second + last };
}

PROBED int probed_opaque(union either either, long double extended, int after)
{
	return either.number + after;
}

PROBED void probed_unused(int ignored, int changed)
{
	changed *= 3;
	sink = changed;
}

PROBED const char *probed_variadic(const char *format, ...)
{
	return format + 1;
}

PROBED long probed_loop(long round, int flags)
{
	return round * flags;
}

static LOCAL long reduced(int constant, long unused, const struct pair *pair, long kept)
{
	return constant * kept + pair->second;
}

PROBED long leaving(long number)
{
	if (number < 0)
		return probed_loop(number, 0);
	return number + 1;
}

void exercise(void)
{
	static struct pair pair = { 60, 70 };
	/* clang 19 clones even a weak function that is given a constant pointer. */
	const char *volatile text = "a \"text\"", *volatile null = 0;
	const char *volatile format = "%d";
	void *volatile pointer = (void *)0x1234;

	probed_integers(-5, 65535, -70000, 4000000000, -(1L << 40), UINT64_MAX);
	probed_kinds(true, 'q', RED, text, null, pointer);
	probed_floats(1.5f, 7, -0.25);
	probed_stack(1, 2, 3, 4, 5, 6, -7, 8, 9);
	probed_small((struct point){ 3, -4 }, (struct mixed){ 2.5, -6 },
		     (struct nested){ { 7, 8 }, 0.75f });
	probed_large(1, (struct large){ 10, 20, 30 }, 2);
	probed_overflow(1, 2, 3, 4, 5, pair, 8);
	probed_opaque((union either){ 0x55 }, 1.0L, 9);
	probed_unused(11, 12);
	probed_variadic(format, 1);
	for (long round = 0; round < 5; round++)
		probed_loop(round, 2 - round);

	sink = 40;
	pair.second = sink;
	sink = reduced(3, 99, &pair, sink + 1);
	sink = leaving(-1) + leaving(1) + leaving(2);
}
