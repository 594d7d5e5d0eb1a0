// SPDX-License-Identifier: GPL-2.0
/* Part of shapes, with a static variable of the same name as one there. */
#include <stdio.h>

#include "shapes.h"

static int twin = 222;

void other_twin(void)
{
	STAP_PROBE1(shape, twin, twin);
	printf("twin %d\n", twin++);
}
