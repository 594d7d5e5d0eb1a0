// SPDX-License-Identifier: GPL-2.0
/* Add a site to a set, planting a breakpoint if it is the first there, and remove it. */
#include "claim.h"
#include "dormant.h"
#include "probe.h"
#include "site.h"
#include "space.h"
#include "table.h"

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
		       struct lwfp_imprint *imprint, struct lwfp_insn *insn)
{
	int avail, err;

	err = space->ops->admit(space, addr, 1, marker) ?: clear_overlaps(space, addr, addr + 1);
	if (err)
		return err;

	avail = lwfp_read_imprint(space, addr, imprint);
	if (avail < 0)
		return avail;
	if (marker) {
		arch_lwfp_decode_marker(insn);
		return imprint->code[0] == LWFP_BREAKPOINT ? 0 : -ENOMSG;
	}
	if (imprint->code[0] == LWFP_BREAKPOINT)
		return -EBUSY;

	return arch_lwfp_decode(insn, imprint->code, avail) ?:
	       space->ops->admit(space, addr, insn->len, false) ?:
	       clear_overlaps(space, addr, addr + insn->len);
}

static int plant(struct lwfp_space *space, struct lwfp_set *set, const struct lwfp_site *site)
{
	bool marker = site->flags & LWFP_SITE_MARKER;
	struct lwfp_imprint imprint;
	struct lwfp_probe *probe;
	struct lwfp_insn insn;
	int err;

	/* Each retry has retired an overlapping probe, so there are only a few. */
	do {
		err = decode_site(space, site->addr, marker, &imprint, &insn);
	} while (err == -EAGAIN);
	if (err)
		return err;

	probe = lwfp_probe_create(space, site->addr, &insn, imprint.before, marker);
	if (!probe)
		return -ENOMEM;
	err = space->ops->prepare(space, probe) ?: lwfp_probe_claim(space, probe, set, site);
	if (!err && !marker)
		err = space->ops->poke(space, site->addr, insn.code[0], LWFP_BREAKPOINT);
	if (err)
		lwfp_probe_discard(space, probe, LWFP_REMOVED);
	return err == -ESTALE ? -EBUSY : err;
}

static int join(struct lwfp_space *space, struct lwfp_probe *probe, struct lwfp_set *set,
		const struct lwfp_site *site)
{
	if (lwfp_claim_find(probe, set))
		return -EEXIST;
	if (probe->marker != !!(site->flags & LWFP_SITE_MARKER))
		return probe->marker ? -EBUSY : -ENOMSG;
	/* Each hit visits them all. */
	if (hlist_count_nodes(&probe->claims) >= LWFP_MAX_SETS_AT_ADDR)
		return -EMLINK;
	return lwfp_probe_claim(space, probe, set, site);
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
	if ((site->flags & LWFP_SITE_HOLD) && !IS_ENABLED(CONFIG_LWFP_WATCH))
		return -EOPNOTSUPP;

	/* Nearby too, so that their breakpoints are not taken for code. */
	lwfp_dormant_revive(space, site->addr - min_t(u64, site->addr, LWFP_MAX_INSN),
			    site->addr + LWFP_MAX_INSN);
	if (lwfp_dormant_awaits_copy(space, site->addr))
		return -EILSEQ;

	while ((err = add_once(space, set, site)) == -EAGAIN) {
		err = lwfp_space_grow(space, site->addr);
		if (err)
			break;
	}
	space->needs_sync |= !err;
	return err;
}

int lwfp_site_remove(struct lwfp_space *space, struct lwfp_set *set, const struct lwfp_site *site)
{
	struct lwfp_probe *probe;
	struct lwfp_claim *claim;

	if (is_malformed(site))
		return -EINVAL;
	lwfp_dormant_revive(space, site->addr, site->addr + 1);
	lwfp_dormant_remove_site(space, set, site->addr);

	probe = lwfp_probe_at(space, site->addr);
	claim = probe ? lwfp_claim_find(probe, set) : NULL;
	if (!claim)
		return -ENOENT;
	if (lwfp_probe_check(space, probe, false) == -ESTALE)
		return 0;
	lwfp_claim_drop(space, claim, LWFP_REMOVED);
	lwfp_probe_release(space, probe);
	return 0;
}
