// SPDX-License-Identifier: GPL-2.0
/* For the loader of examples/loader. */
#include "../../examples/loader/image.h"
#include "guarded.h"

void image_main(struct image_call *call, unsigned long requests)
{
	call->checksums = fire(requests);
}
