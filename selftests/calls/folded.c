// SPDX-License-Identifier: GPL-2.0
/* Functions with the same code, which gcc or the linker folds into one, and a mere alias. */
static volatile long sink;

static __attribute__((noinline)) void credit(long amount)
{
	sink += amount * 3;
}

static __attribute__((noinline)) void debit(long amount)
{
	sink += amount * 3;
}

#define LONG_WORK(count)                                               \
	for (long i = 1; i < count; i++) {                             \
		sink += count / i, sink ^= sink / 3, sink -= count % i; \
		sink += count / i, sink ^= sink / 5, sink -= count % i; \
		sink += count / i, sink ^= sink / 7, sink -= count % i; \
	}

/* gcc leaves one of these as a jump to the other. */
void import(long count)
{
	LONG_WORK(count)
}

void export(long count)
{
	LONG_WORK(count)
}

__attribute__((noinline)) void balance(void)
{
	sink--;
}

void audit(void) __attribute__((alias("balance")));

int main(int argc, char **argv)
{
	for (int i = 0; i < 20; i++)
		credit(i), import(argc), balance();
	for (int i = 0; i < 3; i++)
		debit(i), export(argc), audit();
	return 0;
}
