// SPDX-License-Identifier: GPL-2.0
/*
 * Plant and restore breakpoints in code that its owner may rewrite at any time.
 *
 * If our byte has gone, the code was replaced and we never write there again. If
 * our byte is there but the rest has changed, either the instruction was patched
 * behind it, or new code happens to have the same byte in that place. Restoring
 * the second would corrupt the program, and leaving the first would kill it. We
 * restore when the opcode shows a patch; otherwise we leave an orphan, and let a
 * thread that traps on it settle the question.
 */
#include "lwfp_internal.h"

/* Enough for chance; a program that makes more is doing it on purpose. */
#define LWFP_MAX_ORPHANS	4096

/* The bytes by which we tell a runtime's filler, or a one-byte instruction. */
#define LWFP_CONTEXT		4

/* Returns the bytes read, which stop at an unreadable page, or an error if none. */
int lwfp_read_raw(struct lwfp_space *space, unsigned long addr, u8 *buf, int len)
{
	int done = 0;

	while (done < len) {
		int part = min_t(int, len - done, PAGE_SIZE - offset_in_page(addr + done));
		int err = space->ops->read(space, addr + done, buf + done, part);

		if (err)
			return done && err == -EFAULT ? done : err;
		done += part;
	}
	return done;
}

static void hide_breakpoints(struct lwfp_space *space, unsigned long addr, u8 *buf, int len)
{
	struct lwfp_probe *probe;

	lwfp_for_each_probe(probe, space, addr, addr + len) {
		if (!probe->orphan && buf[probe->addr - addr] == LWFP_BREAKPOINT)
			buf[probe->addr - addr] = probe->insn.code[0];
	}
}

/* The same, as the memory would be without our breakpoints. */
int lwfp_read_code(struct lwfp_space *space, unsigned long addr, u8 *buf, int len)
{
	len = lwfp_read_raw(space, addr, buf, len);
	if (len > 0)
		hide_breakpoints(space, addr, buf, len);
	return len;
}

enum lwfp_verdict {
	LWFP_INTACT,
	LWFP_PATCHED,		/* our breakpoint, on a changed instruction */
	LWFP_BROKEN,		/* our breakpoint, on one that we cannot run */
	LWFP_DOUBTFUL,
	LWFP_REPLACED,
};

/* Freed code is often filled with breakpoints, which are then not ours. */
static bool is_filler(const u8 *code, int avail, const struct lwfp_insn *old)
{
	int len = max_t(int, old->len, LWFP_CONTEXT);

	return avail >= len && !memchr_inv(code, LWFP_BREAKPOINT, len) &&
	       memchr_inv(old->code + 1, LWFP_BREAKPOINT, len - 1);
}

/* Returns an enum lwfp_verdict, or an error that may pass. @now is what is there. */
static int examine(struct lwfp_space *space, struct lwfp_probe *probe, bool insn_starts,
		   struct lwfp_insn *now)
{
	const struct lwfp_insn *old = &probe->insn;
	u8 code[LWFP_MAX_INSN];
	int avail, err;

	avail = lwfp_read_raw(space, probe->addr, code, sizeof(code));
	if (avail < 0)
		return avail == -EFAULT ? LWFP_REPLACED : avail;
	if (code[0] != LWFP_BREAKPOINT)
		return LWFP_REPLACED;
	if (probe->marker)
		return LWFP_INTACT;

	/* The probes that follow may be why there are more breakpoints. */
	hide_breakpoints(space, probe->addr + old->len, code + old->len, avail - old->len);
	if (is_filler(code, avail, old))
		return LWFP_REPLACED;

	code[0] = old->code[0];
	err = arch_lwfp_decode(now, code, avail);
	if (err == -EFAULT)
		return LWFP_BROKEN;
	if (!memcmp(now->code, old->code, old->len))
		return LWFP_INTACT;
	if (!insn_starts && (err || !arch_lwfp_same_opcode(old, now)))
		return LWFP_DOUBTFUL;
	return err ? LWFP_BROKEN : LWFP_PATCHED;
}

static void set_orphan(struct lwfp_space *space, struct lwfp_probe *probe, bool orphan)
{
	space->nr_orphans += orphan - probe->orphan;
	probe->orphan = orphan;
}

static void abandon(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate)
{
	lwfp_probe_disown(space, probe, fate);
	set_orphan(space, probe, true);
	space->untidy = true;
}

static void leave_in_doubt(struct lwfp_space *space, struct lwfp_probe *probe)
{
	abandon(space, probe, LWFP_OVERWRITTEN);
	if (space->nr_orphans > LWFP_MAX_ORPHANS)
		lwfp_probe_destroy(space, probe, LWFP_OVERWRITTEN);
}

/* Restore a breakpoint that is known to be ours, and end its sites. */
void lwfp_probe_lift(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate)
{
	int err = 0;

	if (!probe->marker)
		err = space->ops->poke(space, probe->addr, LWFP_BREAKPOINT, probe->insn.code[0]);
	if (!err || err == -ESTALE)
		lwfp_probe_destroy(space, probe, fate);
	else
		abandon(space, probe, fate);
}

static void redecode(struct lwfp_space *space, struct lwfp_probe *probe,
		     const struct lwfp_insn *now)
{
	struct lwfp_claim *claim;

	WRITE_ONCE(probe->ready, false);
	space->ops->sync(space);
	space->ops->strip(space, probe);
	probe->insn = *now;
	lwfp_probe_publish(probe);

	hlist_for_each_entry(claim, &probe->claims, in_probe)
		atomic_long_inc(&claim->set->fates[LWFP_REDECODED]);
}

/**
 * lwfp_probe_check() - bring a probe up to date with the code under it
 * @space:	entered
 * @probe:	which may be destroyed
 * @insn_starts: an instruction is known to start at its address
 *
 * Return: zero if it stands, -ESTALE if its sites have ended, or an error from
 * reading the code, in which case nothing has changed.
 */
int lwfp_probe_check(struct lwfp_space *space, struct lwfp_probe *probe, bool insn_starts)
{
	struct lwfp_insn now;
	int verdict = examine(space, probe, insn_starts, &now);

	switch (verdict) {
	case LWFP_PATCHED:
		redecode(space, probe, &now);
		fallthrough;
	case LWFP_INTACT:
		return 0;
	case LWFP_BROKEN:
		lwfp_probe_lift(space, probe, LWFP_OVERWRITTEN);
		return -ESTALE;
	case LWFP_DOUBTFUL:
		leave_in_doubt(space, probe);
		return -ESTALE;
	case LWFP_REPLACED:
		lwfp_probe_destroy(space, probe, LWFP_OVERWRITTEN);
		return -ESTALE;
	}
	return verdict;
}

/* Nothing of a one-byte instruction is left to compare, so go by what follows. */
static bool surroundings_changed(const struct lwfp_probe *probe, const struct lwfp_insn *now)
{
	int changed = 0;

	if (probe->marker || probe->insn.len > 1)
		return false;
	for (int i = 1; i <= LWFP_CONTEXT; i++)
		changed += probe->insn.code[i] != now->code[i];
	return changed > LWFP_CONTEXT / 2;
}

/* After a claim has gone: take the probe out if that was its last. */
void lwfp_probe_release(struct lwfp_space *space, struct lwfp_probe *probe)
{
	struct lwfp_insn now;
	int verdict;

	lwfp_probe_publish(probe);
	if (!hlist_empty(&probe->claims))
		return;

	verdict = space->entered ? examine(space, probe, false, &now) : LWFP_REPLACED;
	if (verdict < 0)
		abandon(space, probe, LWFP_REMOVED);
	else if (verdict == LWFP_REPLACED)
		lwfp_probe_destroy(space, probe, LWFP_REMOVED);
	else if (verdict == LWFP_DOUBTFUL || surroundings_changed(probe, &now))
		leave_in_doubt(space, probe);
	else
		lwfp_probe_lift(space, probe, LWFP_REMOVED);
}

/* Take out the breakpoints and lower the semaphores that no site needs. */
void lwfp_space_tidy(struct lwfp_space *space)
{
	struct lwfp_probe *probe;

	lwfp_space_enter(space);
	lwfp_for_each_probe(probe, space, 0, ULONG_MAX) {
		lwfp_probe_release(space, probe);
		cond_resched();
	}
	lwfp_semaphores_settle(space);
	lwfp_space_leave(space);
}

/*
 * Clear the way for an instruction at [@start, @end). Probes that overlap it may
 * be left over from earlier code. Returns -EAGAIN if that may have changed it.
 */
static int clear_overlaps(struct lwfp_space *space, unsigned long start, unsigned long end)
{
	struct lwfp_probe *probe;
	int err, ret = 0;

	lwfp_for_each_probe(probe, space, start - min(start, LWFP_MAX_INSN - 1UL), end) {
		if (probe->addr + probe->insn.len <= start)
			continue;
		if (probe->orphan) {
			if (probe->addr > start)
				lwfp_probe_destroy(space, probe, LWFP_REMOVED);
			continue;
		}
		err = lwfp_probe_check(space, probe, false);
		if (err != -ESTALE)
			return err ?: -EADDRINUSE;
		ret = -EAGAIN;
	}
	return ret;
}

static int decode_site(struct lwfp_space *space, unsigned long addr, bool marker,
		       struct lwfp_insn *insn)
{
	u8 code[LWFP_MAX_INSN];
	int avail, err;

	err = space->ops->admit(space, addr, 1, marker) ?: clear_overlaps(space, addr, addr + 1);
	if (err)
		return err;

	avail = lwfp_read_code(space, addr, code, sizeof(code));
	if (avail < 0)
		return avail;
	if (marker) {
		arch_lwfp_decode_marker(insn);
		return code[0] == LWFP_BREAKPOINT ? 0 : -ENOMSG;
	}
	if (code[0] == LWFP_BREAKPOINT)
		return -EBUSY;

	return arch_lwfp_decode(insn, code, avail) ?:
	       space->ops->admit(space, addr, insn->len, false) ?:
	       clear_overlaps(space, addr, addr + insn->len);
}

static int claim(struct lwfp_space *space, struct lwfp_probe *probe, struct lwfp_set *set,
		 const struct lwfp_site *site)
{
	struct lwfp_claim *new = lwfp_claim_add(space, probe, set, site);
	int err = PTR_ERR_OR_ZERO(new);

	if (!err && site->semaphore) {
		err = lwfp_semaphore_settle(space, new->extra->semaphore);
		if (err)
			lwfp_claim_drop(space, new, LWFP_REMOVED);
	}
	lwfp_probe_publish(probe);
	return err;
}

static int plant(struct lwfp_space *space, struct lwfp_set *set, const struct lwfp_site *site)
{
	bool marker = site->flags & LWFP_SITE_MARKER;
	struct lwfp_probe *probe;
	struct lwfp_insn insn;
	int err;

	/* Each retry follows the end of a probe nearby, of which there are few. */
	do {
		err = decode_site(space, site->addr, marker, &insn);
	} while (err == -EAGAIN);
	if (err)
		return err;

	probe = lwfp_probe_create(space, site->addr, &insn, marker);
	if (!probe)
		return -ENOMEM;
	err = space->ops->equip(space, probe) ?: claim(space, probe, set, site);
	if (!err && !marker)
		err = space->ops->poke(space, site->addr, insn.code[0], LWFP_BREAKPOINT);
	if (err)
		lwfp_probe_destroy(space, probe, LWFP_REMOVED);
	return err == -ESTALE ? -EBUSY : err;
}

static int join(struct lwfp_space *space, struct lwfp_probe *probe, struct lwfp_set *set,
		const struct lwfp_site *site)
{
	int err;

	if (lwfp_claim_find(probe, set))
		return -EEXIST;
	if (probe->marker != !!(site->flags & LWFP_SITE_MARKER))
		return probe->marker ? -EBUSY : -ENOMSG;
	/* A hit visits them all with interrupts off. */
	if (hlist_count_nodes(&probe->claims) >= LWFP_MAX_SETS_AT_ADDR)
		return -EMLINK;

	err = claim(space, probe, set, site);
	if (!err)
		set_orphan(space, probe, false);
	return err;
}

static int add_once(struct lwfp_space *space, struct lwfp_set *set, const struct lwfp_site *site)
{
	struct lwfp_probe *probe = lwfp_probe_at(space, site->addr);
	int err = probe ? lwfp_probe_check(space, probe, true) : -ESTALE;

	if (!err)
		return join(space, probe, set, site);
	if (err != -ESTALE)
		return err;
	/* It is still here only if its byte could not be restored. */
	return lwfp_probe_at(space, site->addr) ? -ENOMEM : plant(space, set, site);
}

/* Answer an -EAGAIN from equip(). Drops the locks, so any probe may go. */
int lwfp_space_grow(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_insn insn = space->wanting;
	int err;

	lwfp_space_leave(space);
	err = space->ops->grow(space, &insn, addr);
	return lwfp_space_enter(space) ? err : -ESRCH;
}

static bool is_malformed(const struct lwfp_site *site)
{
	return (site->flags & ~(LWFP_SITE_MARKER | LWFP_SITE_HOLD)) || site->reserved ||
	       !IS_ALIGNED(site->semaphore, sizeof(u16));
}

/* @space is entered, and may be left for a while. Returns the site's status. */
int lwfp_site_add(struct lwfp_space *space, struct lwfp_set *set, const struct lwfp_site *site)
{
	int err;

	if (is_malformed(site))
		return -EINVAL;
	if (site->addr >= TASK_SIZE_MAX)
		return -EFAULT;
	if ((site->flags & LWFP_SITE_HOLD) && !space->ops->can_hold)
		return -EOPNOTSUPP;

	while ((err = add_once(space, set, site)) == -EAGAIN) {
		err = lwfp_space_grow(space, site->addr);
		if (err)
			break;
	}
	space->needs_sync |= !err;
	return err;
}

int lwfp_site_remove(struct lwfp_space *space, struct lwfp_set *set,
		     const struct lwfp_site *site)
{
	struct lwfp_probe *probe = lwfp_probe_at(space, site->addr);
	struct lwfp_claim *claim = probe ? lwfp_claim_find(probe, set) : NULL;

	if (is_malformed(site))
		return -EINVAL;
	if (!claim)
		return -ENOENT;
	if (lwfp_probe_check(space, probe, false) == -ESTALE)
		return 0;
	lwfp_claim_drop(space, claim, LWFP_REMOVED);
	lwfp_probe_release(space, probe);
	return 0;
}
