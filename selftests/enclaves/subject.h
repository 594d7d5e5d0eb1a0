/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SUBJECT_H
#define SUBJECT_H

enum subject_ecall {
	SUBJECT_WORK,
	SUBJECT_FAULT,
	SUBJECT_READ_NULL,
	SUBJECT_TOUCH,
};

struct subject_job {
	unsigned long rounds;
	char *heap;
	unsigned long heap_pages;
};

/* For the host: an ecall without the vDSO. */
long own_enter(long ecall, void *argument, void *tcs);

#endif
