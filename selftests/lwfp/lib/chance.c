// SPDX-License-Identifier: GPL-2.0
#include "helpers.h"

static __thread unsigned short state[3];
static __thread bool seeded;

static double setting(const char *name)
{
	const char *text = getenv(name);
	double value;
	char *end;

	if (!text)
		return 1;
	value = strtod(text, &end);
	if (*end || !(value > 0 && value < 1e10)) {
		fprintf(stderr, "# %s is \"%s\", not a positive number below 10^10\n", name, text);
		exit(EXIT_FAILURE);
	}
	return value;
}

long scaled(long count)
{
	return (long)(count * setting("LWFP_SCALE")) ?: 1;
}

long scaled_interval(long interval)
{
	return interval / MIN(MAX(setting("LWFP_SCALE"), 0.01), 1);
}

void seed_random(long stream)
{
	__u64 bits = ((__u64)setting("LWFP_SEED") << 24 ^ stream) * 0x9e3779b97f4a7c15;

	memcpy(state, (char *)&bits + 2, sizeof(state));
	seeded = true;
}

static __u32 random_word(void)
{
	if (!seeded)
		seed_random(0);
	return jrand48(state);
}

long below(long limit)
{
	return (__u64)random_word() * limit >> 32;
}

bool one_in(long chances)
{
	return !below(chances);
}

__u64 random_operand(void)
{
	__u64 bits = random_word();

	bits = bits << 32 | random_word();
	switch (below(4)) {
	case 0:
		return below(5) - 2;
	case 1:
		return (1ULL << ((8 << below(4)) - 1)) - below(2);
	default:
		return bits;
	}
}
