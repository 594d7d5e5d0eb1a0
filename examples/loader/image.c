// SPDX-License-Identifier: GPL-2.0
/*
 * A toy server that needs no relocation, so that it runs wherever it is copied:
 *
 *	image_main -> serve -> parse  -> tokenize
 *				      -> checksum
 *			    -> query  -> search
 *				      -> sort_rows
 *			    -> render -> escape
 *				      -> compress
 *				      -> the host's clock
 */
#include "image.h"

/* Neither inlined nor cloned: each keeps its name, arguments and frame. */
#define STAGE static __attribute__((noipa))

static const unsigned char weights[8] = { 3, 5, 7, 11, 13, 17, 19, 23 };

static inline __attribute__((always_inline)) unsigned long
churn(unsigned long state, unsigned long rounds)
{
	while (rounds--)
		state = (state ^ state >> 29) * 0x9e3779b97f4a7c15UL + weights[state & 7];
	return state;
}

STAGE unsigned long checksum(unsigned long request, struct image_call *call)
{
	call->checksums++;
	return churn(request, 6 * call->work);
}

STAGE unsigned long tokenize(unsigned long request, struct image_call *call)
{
	return churn(request, 2 * call->work);
}

STAGE unsigned long search(unsigned long key, struct image_call *call)
{
	return churn(key, 4 * call->work);
}

STAGE unsigned long sort_rows(unsigned long rows, struct image_call *call)
{
	return churn(rows, 3 * call->work);
}

STAGE unsigned long escape(unsigned long rows, struct image_call *call)
{
	return churn(rows, call->work);
}

STAGE unsigned long compress(unsigned long page, struct image_call *call)
{
	return churn(page, 5 * call->work);
}

STAGE unsigned long parse(unsigned long request, struct image_call *call)
{
	return tokenize(request, call) ^ checksum(request, call);
}

STAGE unsigned long query(unsigned long key, struct image_call *call)
{
	return sort_rows(search(key, call), call) + key;
}

STAGE unsigned long render(unsigned long rows, struct image_call *call)
{
	unsigned long page = compress(escape(rows, call), call);

	return page + !call->now();
}

STAGE void serve(unsigned long request, struct image_call *call)
{
	call->result += render(query(parse(request, call), call), call);
}

void image_main(struct image_call *call, unsigned long requests)
{
	for (unsigned long request = 0; request < requests; request++)
		serve(request, call);
}
