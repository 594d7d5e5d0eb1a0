// SPDX-License-Identifier: GPL-2.0
/* The example's enclave: it checks account numbers, screens payments and stretches keys. */

#include "runtime/runtime.h"
#include "calls.h"

/* Kept whole and under its own name, for a probe or a profile to find. */
#define VISIBLE		__attribute__((noipa))

#define ROUNDS_A_TENTH	20011

/* The Luhn check. @position is there for filters: it runs from 0 to 99. */
static VISIBLE int check_account(unsigned long position, uint64_t number, struct job *job)
{
	unsigned int sum = 0;

	for (unsigned int place = 0; number; place++, number /= 10) {
		unsigned int digit = number % 10 << place % 2;

		sum += digit > 9 ? digit - 9 : digit;
	}

	job->calls++;
	job->batch[position] = sum % 10 == 0;
	return sum % 10 == 0;
}

static VISIBLE long audit_batch(struct job *job)
{
	long valid = 0;

	enclave_ocall(OCALL_FETCH_BATCH, job);
	for (unsigned long i = 0; i < BATCH_SIZE; i++)
		valid += check_account(i, job->batch[i], job);
	return valid;
}

/* Each of these flags about one payment in 2^(n % 8 + 1). */
#define DEFINE_RULE(n)							\
static VISIBLE uint64_t rule_##n(uint64_t payment)			\
{									\
	return !((payment ^ (n)) * 0x9e3779b97f4a7c15 >> (63 - (n) % 8));	\
}

DEFINE_RULE(10)
DEFINE_RULE(11)
DEFINE_RULE(12)
DEFINE_RULE(13)
DEFINE_RULE(14)
DEFINE_RULE(15)
DEFINE_RULE(16)
DEFINE_RULE(17)
DEFINE_RULE(18)
DEFINE_RULE(19)
DEFINE_RULE(20)
DEFINE_RULE(21)
DEFINE_RULE(22)
DEFINE_RULE(23)
DEFINE_RULE(24)
DEFINE_RULE(25)
DEFINE_RULE(26)
DEFINE_RULE(27)
DEFINE_RULE(28)
DEFINE_RULE(29)

#define FIVE_RULES(a, b, c, d, e, p) \
	(rule_##a(p) + rule_##b(p) + rule_##c(p) + rule_##d(p) + rule_##e(p))

static VISIBLE long screen_batch(struct job *job)
{
	uint64_t first = job->seed * BATCH_SIZE, flags = 0;

	for (uint64_t payment = first; payment < first + BATCH_SIZE; payment++) {
		flags += FIVE_RULES(10, 11, 12, 13, 14, payment);
		flags += FIVE_RULES(15, 16, 17, 18, 19, payment);
		flags += FIVE_RULES(20, 21, 22, 23, 24, payment);
		flags += FIVE_RULES(25, 26, 27, 28, 29, payment);
	}
	job->calls += BATCH_SIZE;
	return flags;
}

/* Each round needs the one before, so time is in proportion to @tenths. */
[[gnu::always_inline]]
static inline uint64_t stir(uint64_t state, unsigned int tenths)
{
	for (unsigned int round = 0; round < tenths * ROUNDS_A_TENTH; round++) {
		state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9;
		state = (state << 17 | state >> 47) + round;
	}
	return state;
}

static VISIBLE uint64_t stretch_70(uint64_t state)
{
	return stir(state, 7);
}

static VISIBLE uint64_t expand_20(uint64_t state)
{
	return stir(state, 2);
}

static VISIBLE uint64_t finish_10(uint64_t state)
{
	return stir(state, 1);
}

static VISIBLE uint64_t harden_secret(uint64_t secret)
{
	return secret ^ expand_20(stretch_70(secret));
}

static VISIBLE uint64_t derive_key(struct job *job)
{
	uint64_t key = finish_10(harden_secret(job->seed));

	job->calls++;
	return key;
}

long enclave_main(long ecall, void *argument, unsigned long *interrupted)
{
	struct job *job = argument;
	long result;

	if (interrupted)
		return -1;

	if (ecall == ECALL_SPLIT)
		result = derive_key(job) >> 48;
	else
		result = ecall == ECALL_AUDIT ? audit_batch(job) : screen_batch(job);
	job->seed++;
	return result;
}
