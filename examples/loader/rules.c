// SPDX-License-Identifier: GPL-2.0
/*
 * An image of a thousand functions, rule_000 to rule_999. Each request goes through them all, and
 * the higher a rule's number, the longer it takes.
 */
#include "image.h"

#define TEN(each, n)									\
	each(n##0) each(n##1) each(n##2) each(n##3) each(n##4)				\
	each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define HUNDRED(each, n)								\
	TEN(each, n##0) TEN(each, n##1) TEN(each, n##2) TEN(each, n##3) TEN(each, n##4)	\
	TEN(each, n##5) TEN(each, n##6) TEN(each, n##7) TEN(each, n##8) TEN(each, n##9)
#define THOUSAND(each)									\
	HUNDRED(each, 0) HUNDRED(each, 1) HUNDRED(each, 2) HUNDRED(each, 3)		\
	HUNDRED(each, 4) HUNDRED(each, 5) HUNDRED(each, 6) HUNDRED(each, 7)		\
	HUNDRED(each, 8) HUNDRED(each, 9)

#define DEFINE_RULE(n)									\
	static __attribute__((__noipa__)) unsigned long rule_##n(unsigned long state)	\
	{										\
		for (int round = 999; round < 1##n; round++)				\
			state = (state ^ state >> 29) * 31 + 1;				\
		return state;								\
	}
#define CALL_RULE(n) call->result = rule_##n(call->result), call->checksums++,

THOUSAND(DEFINE_RULE)

void image_main(struct image_call *call, unsigned long requests)
{
	while (requests)
		(void)(THOUSAND(CALL_RULE) requests--);
}
