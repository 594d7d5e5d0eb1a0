// SPDX-License-Identifier: GPL-2.0
/*
 * The life of a breakpoint in code that its owner may rewrite at any time.
 *
 * If our byte has gone, the code was replaced and we never write there again. If
 * our byte is there but the rest has changed, either the instruction was patched
 * behind it, or new code happens to have the same byte in that place. Restoring
 * the second would corrupt the program, and leaving the first would kill it. We
 * restore when the opcode shows a patch; otherwise we leave an orphan, and let a
 * thread that traps on it settle the question.
 */
#include "claim.h"
#include "history.h"
#include "probe.h"
#include "semaphore.h"
#include "table.h"

/* How many bytes are compared to recognise filler, or a one-byte instruction. */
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

/* As lwfp_read_raw(), but as the memory would be without our breakpoints. */
int lwfp_read_code(struct lwfp_space *space, unsigned long addr, u8 *buf, int len)
{
	len = lwfp_read_raw(space, addr, buf, len);
	if (len > 0)
		hide_breakpoints(space, addr, buf, len);
	return len;
}

/* Read around @addr with lwfp_read_code(). Returns the bytes read from @addr on. */
int lwfp_read_imprint(struct lwfp_space *space, unsigned long addr, struct lwfp_imprint *imprint)
{
	int before = space->ops->may_hold_copy ? LWFP_BYTES_BEFORE : 0;
	int in_page = min_t(int, before, offset_in_page(addr)), len;
	u8 *code = (u8 *)imprint + offsetof(struct lwfp_imprint, code);

	*imprint = (struct lwfp_imprint){};
	/* The page before is read apart, since it may not be mapped. */
	lwfp_read_code(space, addr - before, code - before, before - in_page);
	len = lwfp_read_code(space, addr - in_page, code - in_page, in_page + LWFP_MAX_INSN);
	return len < 0 ? len : len - in_page;
}

/* Make a probe, with no claims, for a breakpoint of ours that is in memory already. */
struct lwfp_probe *lwfp_probe_adopt(struct lwfp_space *space, unsigned long addr,
				    const struct lwfp_imprint *imprint)
{
	struct lwfp_insn insn;
	int err = arch_lwfp_decode(&insn, imprint->code, LWFP_MAX_INSN);

	if (err)
		return ERR_PTR(err);
	return lwfp_probe_create(space, addr, &insn, imprint->before, false) ?: ERR_PTR(-ENOMEM);
}

/* Let hits use the probe without a lock, unless it has no claim or one that holds. */
void lwfp_probe_publish(struct lwfp_probe *probe)
{
	bool ready = !hlist_empty(&probe->claims);
	struct lwfp_claim *claim;

	hlist_for_each_entry(claim, &probe->claims, in_probe)
		ready &= !lwfp_claim_holds(claim);
	/* Pairs with the acquire in is_runnable(), which then reads the instruction. */
	smp_store_release(&probe->ready, ready);
}

static void set_orphan(struct lwfp_space *space, struct lwfp_probe *probe, bool orphan)
{
	space->nr_orphans += orphan - probe->orphan;
	probe->orphan = orphan;
}

/* Add a site to a probe, and raise its semaphore. */
int lwfp_probe_claim(struct lwfp_space *space, struct lwfp_probe *probe, struct lwfp_set *set,
		     const struct lwfp_site *site)
{
	struct lwfp_claim *claim;
	int err;

	/* Checked for each site, as the page may have changed since the first named it. */
	if (site->semaphore) {
		err = space->ops->admit_semaphore(space, site->semaphore, site->addr);
		if (err && err != -EAGAIN)
			return err;
	}

	claim = lwfp_claim_add(space, probe, set, site);
	err = PTR_ERR_OR_ZERO(claim);
	if (!err && site->semaphore) {
		err = lwfp_semaphore_settle(space, claim->extra->semaphore);
		if (err)
			lwfp_claim_drop(space, claim, LWFP_REMOVED);
	}
	if (!err)
		set_orphan(space, probe, false);
	lwfp_probe_publish(probe);
	return err;
}

/* End every site on a probe. */
static void drop_claims(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate)
{
	struct lwfp_claim *claim;
	struct hlist_node *next;

	WRITE_ONCE(probe->ready, false);
	hlist_for_each_entry_safe(claim, next, &probe->claims, in_probe)
		lwfp_claim_drop(space, claim, fate);
}

/* Forget a probe whose breakpoint was never written, and end its sites. */
void lwfp_probe_discard(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate)
{
	drop_claims(space, probe, fate);
	set_orphan(space, probe, false);
	lwfp_probe_unlink(space, probe);
}

/* Forget one whose breakpoint has gone. The program may have copied that meanwhile. */
void lwfp_probe_destroy(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate)
{
	struct lwfp_imprint imprint = lwfp_probe_imprint(probe);

	if (space->entered && space->ops->may_hold_copy && !probe->marker)
		lwfp_history_add(space, &imprint);
	lwfp_probe_discard(space, probe, fate);
}

static void make_orphan(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate)
{
	drop_claims(space, probe, fate);
	set_orphan(space, probe, true);
	space->needs_tidy = true;
}

static void leave_ambiguous(struct lwfp_space *space, struct lwfp_probe *probe)
{
	make_orphan(space, probe, LWFP_OVERWRITTEN);
	if (space->nr_orphans > LWFP_MAX_ORPHANS)
		lwfp_probe_destroy(space, probe, LWFP_OVERWRITTEN);
}

/*
 * Take out a breakpoint that is known to be ours, and end its sites. Returns false
 * if its byte could not be written, which leaves it as an orphan.
 */
bool lwfp_probe_restore(struct lwfp_space *space, struct lwfp_probe *probe, enum lwfp_fate fate)
{
	int err = 0;

	if (!probe->marker)
		err = space->ops->poke(space, probe->addr, LWFP_BREAKPOINT, probe->insn.code[0]);
	if (err && err != -ESTALE) {
		make_orphan(space, probe, fate);
		return false;
	}
	lwfp_probe_destroy(space, probe, fate);
	return true;
}

enum lwfp_verdict {
	LWFP_INTACT,
	LWFP_PATCHED,		/* our breakpoint, on a changed instruction */
	LWFP_BROKEN,		/* our breakpoint, on one that we cannot run */
	LWFP_AMBIGUOUS,		/* either of those, or a byte of new code */
	LWFP_REPLACED,
};

/* Freed code is often filled with breakpoints, which are then not ours. */
static bool is_filler(const u8 *code, int avail, const struct lwfp_insn *old)
{
	int len = max_t(int, old->len, LWFP_CONTEXT);

	return avail >= len && !memchr_inv(code, LWFP_BREAKPOINT, len) &&
	       memchr_inv(old->code + 1, LWFP_BREAKPOINT, len - 1);
}

/* Returns an enum lwfp_verdict or a transient error. Decodes the code into @now. */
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

	/* The breakpoints of the probes that follow must not be taken for filler. */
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
		return LWFP_AMBIGUOUS;
	return err ? LWFP_BROKEN : LWFP_PATCHED;
}

static void redecode(struct lwfp_space *space, struct lwfp_probe *probe,
		     const struct lwfp_insn *now)
{
	struct lwfp_claim *claim;

	WRITE_ONCE(probe->ready, false);
	space->ops->sync(space);
	space->ops->unprepare(space, probe);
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
 * Return: zero if it still has its sites, -ESTALE if its sites have ended, or an error from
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
		lwfp_probe_restore(space, probe, LWFP_OVERWRITTEN);
		return -ESTALE;
	case LWFP_AMBIGUOUS:
		leave_ambiguous(space, probe);
		return -ESTALE;
	case LWFP_REPLACED:
		lwfp_probe_destroy(space, probe, LWFP_OVERWRITTEN);
		return -ESTALE;
	}
	return verdict;
}

/* A breakpoint hides all of a one-byte instruction, so compare the bytes after it. */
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
		make_orphan(space, probe, LWFP_REMOVED);
	else if (verdict == LWFP_REPLACED)
		lwfp_probe_destroy(space, probe, LWFP_REMOVED);
	else if (verdict == LWFP_AMBIGUOUS || surroundings_changed(probe, &now))
		leave_ambiguous(space, probe);
	else
		lwfp_probe_restore(space, probe, LWFP_REMOVED);
}
