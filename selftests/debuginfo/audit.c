// SPDX-License-Identifier: GPL-2.0
#include "ledger.h"

void audit(struct entry entry, const char *by)
{
	book.closing = entry;
	book.auditor = by;
}
