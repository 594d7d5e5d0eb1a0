// SPDX-License-Identifier: GPL-2.0
/*
 * Other people's breakpoints at the address of one of ours. A uprobe takes ours
 * over, because any user can have a site in a process of their own, and must not
 * be able to make a system-wide uprobe fail. A debugger's is refused.
 *
 * The callers hold mmap_lock.
 */
#include <linux/mm.h>

#include "dormant.h"
#include "foreign.h"
#include "probe.h"
#include "space.h"
#include "table.h"
#include "text.h"

static struct lwfp_space *lock_at(struct lwfp_mm *lmm, unsigned long addr)
{
	mmap_assert_locked(lmm->mm);

	lwfp_space_lock(&lmm->space, true);
	lwfp_dormant_revive(&lmm->space, addr, addr + 1);
	return &lmm->space;
}

static bool has_site(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_probe *probe = lwfp_probe_at(space, addr);

	return probe && lwfp_probe_check(space, probe, false) != -ESTALE;
}

/* Uprobes is about to write its breakpoint, and must find the program's byte there. */
void lwfp_yield_to_uprobe(struct lwfp_mm *lmm, unsigned long addr)
{
	struct lwfp_space *space = lock_at(lmm, addr);
	struct lwfp_probe *probe = lwfp_probe_at(space, addr);

	if (probe && lwfp_probe_check(space, probe, true) != -ESTALE)
		lwfp_probe_restore(space, probe, LWFP_YIELDED);
	/* If the byte could not be restored, it now serves as the uprobe's. */
	probe = lwfp_probe_at(space, addr);
	if (probe)
		lwfp_probe_destroy(space, probe, LWFP_YIELDED);
	lwfp_dormant_forget(space, addr, addr + 1);
	lwfp_space_unlock(space);
}

bool lwfp_owns_breakpoint(struct lwfp_mm *lmm, unsigned long addr)
{
	struct lwfp_space *space = lock_at(lmm, addr);
	bool owns = has_site(space, addr);

	lwfp_space_unlock(space);
	return owns;
}

/*
 * A thread trapped on somebody else's breakpoint, and there still seemed to be one
 * a moment ago. Was that ours, planted since the trap and perhaps gone again?
 */
bool lwfp_trap_is_stale(struct lwfp_mm *lmm, unsigned long addr)
{
	struct lwfp_space *space = lock_at(lmm, addr);
	bool stale;
	u8 byte;

	stale = has_site(space, addr) ||
		(!lwfp_text_read(space, addr, &byte, 1) && byte != LWFP_BREAKPOINT);
	lwfp_space_unlock(space);
	return stale;
}

static bool write_clashes(struct lwfp_space *space, unsigned long addr, const u8 *buf, int len,
			  bool forced)
{
	bool taken = has_site(space, addr);
	u8 now[sizeof(long)];

	if (lwfp_text_admit(space, addr, 1, false) && !taken)
		return false;
	if (lwfp_read_raw(space, addr, now, len) != len || memcmp(now + 1, buf + 1, len - 1))
		return false;
	/* Write it for the debugger now, or a site could be added before its own write. */
	if (!taken && forced)
		lwfp_text_poke(space, addr, now[0], LWFP_BREAKPOINT);
	return taken;
}

/*
 * @buf is a byte or a word that starts with a breakpoint. Is this a debugger putting
 * it on ours? It would take our breakpoint for the program's byte, and write that
 * back after we had gone. Such a write changes no other byte; one that only passes
 * over the site must go through.
 */
bool lwfp_debugger_clashes(struct lwfp_mm *lmm, unsigned long addr, const u8 *buf, int len,
			   bool forced)
{
	struct lwfp_space *space = lock_at(lmm, addr);
	bool clashes = write_clashes(space, addr, buf, len, forced);

	/* From now on, a breakpoint here is not a copy of ours. */
	lwfp_dormant_forget(space, addr, addr + 1);
	lwfp_space_unlock(space);
	return clashes;
}
