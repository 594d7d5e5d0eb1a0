// SPDX-License-Identifier: GPL-2.0
/* For server.c to open. */
#include "guarded.h"

static unsigned long fired_at_load;

/* A tracer that was waiting must be in place by now. */
static __attribute__((constructor)) void on_load(void)
{
	fired_at_load = fire(1);
}

unsigned long library_fire(unsigned long times)
{
	unsigned long fired = fired_at_load + fire(times);

	fired_at_load = 0;
	return fired;
}
