/* SPDX-License-Identifier: GPL-2.0 */
/* One probe behind a semaphore, for a program, a library, an image or an enclave to include. */
#ifndef GUARDED_H
#define GUARDED_H

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define HIDDEN __attribute__((visibility("hidden")))

HIDDEN volatile unsigned short test_guarded_semaphore __attribute__((section(".probes")));
HIDDEN long guarded_total = 1000;

/* Returns how often the probe was enabled. Its arguments are 0, 1, 2... and 1001, 1002... */
static __attribute__((noipa)) unsigned long fire(unsigned long times)
{
	unsigned long fired = 0;

	for (unsigned long i = 0; i < times; i++) {
		if (test_guarded_semaphore) {
			guarded_total++;
			__asm__ volatile("" ::: "memory");
			STAP_PROBE2(test, guarded, i, guarded_total);
			fired++;
		}
	}
	return fired;
}

#endif
