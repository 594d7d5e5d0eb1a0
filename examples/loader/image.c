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
#define noipa __attribute__((__noipa__))

static const unsigned char weights[8] = { 3, 5, 7, 11, 13, 17, 19, 23 };

static inline __attribute__((always_inline)) unsigned long
churn(unsigned long state, unsigned long rounds)
{
	while (rounds--)
		state = (state ^ state >> 29) * 0x9e3779b97f4a7c15UL + weights[state & 7];
	return state;
}

static noipa unsigned long checksum(unsigned long request, struct image_call *call)
{
	call->checksums++;
	return churn(request, 6 * call->work);
}

static noipa unsigned long tokenize(unsigned long request, struct image_call *call)
{
	return churn(request, 2 * call->work);
}

static noipa unsigned long search(unsigned long key, struct image_call *call)
{
	return churn(key, 4 * call->work);
}

static noipa unsigned long sort_rows(unsigned long rows, struct image_call *call)
{
	return churn(rows, 3 * call->work);
}

static noipa unsigned long escape(unsigned long rows, struct image_call *call)
{
	return churn(rows, call->work);
}

static noipa unsigned long compress(unsigned long page, struct image_call *call)
{
	return churn(page, 5 * call->work);
}

static noipa unsigned long parse(unsigned long request, struct image_call *call)
{
	return tokenize(request, call) ^ checksum(request, call);
}

static noipa unsigned long query(unsigned long key, struct image_call *call)
{
	return sort_rows(search(key, call), call) + key;
}

static noipa unsigned long render(unsigned long rows, struct image_call *call)
{
	unsigned long page = compress(escape(rows, call), call);

	return page + !call->now();
}

static noipa void serve(unsigned long request, struct image_call *call)
{
	call->result += render(query(parse(request, call), call), call);
}

void image_main(struct image_call *call, unsigned long requests)
{
	for (unsigned long request = 0; request < requests; request++)
		serve(request, call);
}
