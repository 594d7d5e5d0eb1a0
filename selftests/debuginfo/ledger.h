/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LEDGER_H
#define LEDGER_H

struct entry {
	int account;
	long amount;
};

/* Enough for dwz to find something that two programs share. */
struct book {
	struct entry opening, closing, largest, smallest;
	const char *owner, *auditor;
	unsigned short year, pages;
};

extern struct book book;

void audit(struct entry entry, const char *by);

#endif
