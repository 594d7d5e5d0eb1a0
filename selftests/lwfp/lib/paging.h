/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the kernel does to a page behind its owner's back. Each is asked for in the
 * caller's own memory, and then looked for in its page tables, which needs root.
 */
#ifndef LWFP_PAGING_H
#define LWFP_PAGING_H

#include "helpers.h"

#define HUGE_PAGE	(512 * PAGE)
#define KSM_KNOBS	3

enum upheaval { COLLAPSE, MERGE, SWAP, MIGRATE, UPHEAVALS };

/* The system's settings as they were. It must start zeroed. */
struct paging {
	bool changed_ksm;
	long ksm[KSM_KNOBS];
	bool has_zram;
	int zram;
};

/* Starts KSM, or swaps to a zram device of its own. Returns what is lacking, or NULL. */
const char *allow_upheaval(struct paging *saved, enum upheaval upheaval);
void restore_paging(const struct paging *saved);

/* HUGE_PAGE bytes, aligned, in small pages. They are of @file, or anonymous if that is -1. */
__u8 *map_huge_area(int file, int protection);

/*
 * One attempt, which a thread that uses the page can defeat. Returns whether it was seen
 * to happen. COLLAPSE takes the area around @page, and leaves that readable and
 * executable. MERGE joins @page to the next one.
 */
bool try_upheaval(enum upheaval upheaval, __u8 *page);
/* Tries until it has happened, and aborts if that takes minutes. */
void cause_upheaval(enum upheaval upheaval, __u8 *page);
bool is_huge(const __u8 *page);
/* Lets a merged area be collapsed again. */
void stop_merging(__u8 *page);

#endif /* LWFP_PAGING_H */
