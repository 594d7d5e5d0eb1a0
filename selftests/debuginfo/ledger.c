// SPDX-License-Identifier: GPL-2.0
/* With audit.c, a program of two units for test_debug_files.py. */
#include "ledger.h"

#define CALLS 12

struct book book;
static volatile int fee = 4;
static volatile long balance;

static __attribute__((noinline, used)) void post(struct entry entry, int charge)
{
	balance += entry.account + entry.amount - charge;
}

/* gcc makes a clone that takes only `amount`, in the first argument's register. */
static __attribute__((noinline)) void scale(int factor, long amount)
{
	balance += factor * amount;
}

static inline __attribute__((always_inline)) void carry(long amount, int page)
{
	balance = amount;
	balance = page;
}

int main(int argc, char **argv)
{
	for (int i = 0; i < CALLS; i++) {
		post((struct entry){81, -500}, fee);
		audit((struct entry){82, 600}, "clerk");
		scale(3, fee + 70);
		carry(fee + 90, 6);
	}
	/* With an argument, it runs for long enough to be profiled. */
	for (long i = 0; argc > 1 && i < 100000000; i++)
		post(book.opening, 0);
	return 0;
}
