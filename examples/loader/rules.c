// SPDX-License-Identifier: GPL-2.0
/*
 * An image of a thousand functions, rule_000 to rule_999. Each request goes through them all, and
 * the higher a rule's number, the longer it takes.
 */
#include "image.h"

static inline __attribute__((__always_inline__)) unsigned long mix(unsigned long state, int rounds)
{
	while (rounds--)
		state = (state ^ state >> 29) * 31 + 1;
	return state;
}

/* The list has RULE(000) to RULE(999). A leading 1 keeps those from being octal. */
#define RULE(n)										\
	static __attribute__((__noipa__)) unsigned long rule_##n(unsigned long state)	\
	{										\
		return mix(state, 1##n - 999);						\
	}
#include "rule_list.h"
#undef RULE

static void apply(unsigned long (*rule)(unsigned long), struct image_call *call)
{
	call->result = rule(call->result);
	call->checksums++;
}

void image_main(struct image_call *call, unsigned long requests)
{
	while (requests--) {
#define RULE(n) { apply(rule_##n, call); }
#include "rule_list.h"
	}
}
