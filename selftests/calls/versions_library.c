// SPDX-License-Identifier: GPL-2.0
/* Old versions of functions that pass some calls on to the new, and an IFUNC with no slot here. */
#define VERSION(name) __attribute__((noipa, symver(name)))

static volatile long sink;

VERSION("by_call@@NEW") long new_by_call(long number)
{
	return sink += number;
}

VERSION("by_call@OLD") long old_by_call(long number)
{
	return number % 2 ? new_by_call(number) + 1 : 0;
}

VERSION("by_jump@@NEW") long new_by_jump(long number)
{
	return sink -= number;
}

VERSION("by_jump@OLD") long old_by_jump(long number)
{
	return number % 2 ? new_by_jump(number) : 0;
}

VERSION("by_stub@@NEW") long new_by_stub(long number)
{
	return sink ^= number;
}

VERSION("by_stub@OLD") long old_by_stub(long number)
{
	return new_by_stub(number);
}

static __attribute__((noipa)) long picked_slow(long number)
{
	return sink |= number;
}

static long picked_fast(long number)
{
	return number % 2 ? picked_slow(number) : 0;
}

static long (*pick(void))(long)
{
	return sink ? picked_slow : picked_fast;
}

long picked(long number) __attribute__((ifunc("pick")));
