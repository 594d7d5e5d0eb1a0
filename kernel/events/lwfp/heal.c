// SPDX-License-Identifier: GPL-2.0
/*
 * Take our breakpoint out of code that the program has copied to another address.
 *
 * Such a breakpoint has no probe, so its trap would kill the program. We recognise
 * it by the code around it, which we compare with the imprint of every probe that
 * the process has or has had, and put the original byte back.
 *
 * Those bytes would be the same if somebody had put a breakpoint of their own on
 * an identical function. So a trap that a debugger or a signal handler could be
 * waiting for is always delivered, and only one that would be fatal is healed.
 */
#include <linux/sched/signal.h>

#include "heal.h"
#include "history.h"
#include "probe.h"
#include "table.h"

/* How many bytes after the breakpoint must match: */
#define ENOUGH_TO_RETURN	4	/* up to a return or a jump, which may be a probe */
#define ENOUGH_IN_INSN		6	/* if the first is in its own instruction */
#define ENOUGH			8	/* otherwise */
/* Failing that, all those before it must, and this many must not be filler. */
#define ENOUGH_BEFORE		3

static bool trap_is_awaited(void)
{
	struct sighand_struct *sighand = unrcu_pointer(current->sighand);
	__sighandler_t handler = READ_ONCE(sighand->action[SIGTRAP - 1].sa.sa_handler);

	/* A trap is fatal if its signal is ignored or blocked. */
	return current->ptrace || (handler != SIG_DFL && handler != SIG_IGN &&
				   !sigismember(&current->blocked, SIGTRAP));
}

static bool matches_before(const struct lwfp_imprint *original, const struct lwfp_imprint *copy)
{
	int telling = 0;

	for (int i = 0; i < LWFP_BYTES_BEFORE; i++) {
		/* This may be another of ours. */
		if (copy->before[i] == LWFP_BREAKPOINT)
			continue;
		if (copy->before[i] != original->before[i])
			return false;
		telling += !!copy->before[i];
	}
	return telling >= ENOUGH_BEFORE;
}

/*
 * How well @copy matches @original: zero unless well enough to be healed. A function
 * may be copied without what precedes or follows it, so either side can suffice.
 */
static int score(const struct lwfp_imprint *original, const struct lwfp_imprint *copy,
		 struct lwfp_match *match)
{
	int enough;

	if (!arch_lwfp_match(original->code, copy->code, match))
		return 0;
	if (matches_before(original, copy))
		return LWFP_BYTES_BEFORE + match->bytes;

	if (match->ends)
		enough = ENOUGH_TO_RETURN - !!(match->breakpoints & ~1);
	else
		enough = match->first_len > 1 ? ENOUGH_IN_INSN : ENOUGH;
	return match->bytes >= enough ? match->bytes : 0;
}

struct search {
	struct lwfp_imprint copy;
	/* The best match so far */
	int score;
	struct lwfp_imprint original;
	struct lwfp_match match;
	bool ambiguous;		/* another as good has a different byte under its breakpoint */
};

static void consider(struct search *search, const struct lwfp_imprint *original)
{
	struct lwfp_match match;
	int points = score(original, &search->copy, &match);

	if (points > search->score) {
		search->score = points;
		search->original = *original;
		search->match = match;
		search->ambiguous = false;
	} else if (points && points == search->score) {
		for (int i = 0; i < LWFP_MAX_INSN; i++) {
			if (match.breakpoints & search->match.breakpoints & BIT(i))
				search->ambiguous |= original->code[i] != search->original.code[i];
		}
	}
	cond_resched();
}

static bool find_original(struct lwfp_space *space, struct search *search)
{
	struct lwfp_probe *probe;

	lwfp_for_each_probe(probe, space, 0, ULONG_MAX) {
		struct lwfp_imprint imprint = lwfp_probe_imprint(probe);

		if (!probe->marker)
			consider(search, &imprint);
	}
	for (unsigned int i = 0; space->history && i < space->history->nr; i++)
		consider(search, &space->history->imprints[i]);
	return search->score && !search->ambiguous;
}

/* Tell the sets that may have been copied, since they will miss the copy's calls. */
static void report(struct lwfp_space *space, const struct search *search)
{
	struct lwfp_probe *probe;
	struct lwfp_claim *claim;

	lwfp_for_each_probe(probe, space, 0, ULONG_MAX) {
		struct lwfp_imprint imprint = lwfp_probe_imprint(probe);
		struct lwfp_match match;

		cond_resched();
		if (probe->marker || score(&imprint, &search->copy, &match) != search->score)
			continue;
		hlist_for_each_entry(claim, &probe->claims, in_probe)
			atomic_long_inc(&claim->set->fates[LWFP_COPIED]);
	}
}

/* Returns false if the thread cannot go on from @addr. */
static bool restore(struct lwfp_space *space, unsigned long addr, u8 byte)
{
	int err = space->ops->poke(space, addr, LWFP_BREAKPOINT, byte);
	struct lwfp_imprint imprint;
	struct lwfp_probe *probe;

	/* After a transient error, the thread will trap again. */
	if (err != -EROFS && err != -EFAULT)
		return true;

	/* Shared memory cannot be written. An orphan has each hit step over the breakpoint. */
	if (space->nr_orphans >= LWFP_MAX_ORPHANS || lwfp_read_imprint(space, addr, &imprint) < 0)
		return false;
	imprint.code[0] = byte;
	probe = lwfp_probe_adopt(space, addr, &imprint);
	if (IS_ERR(probe))
		return PTR_ERR(probe) == -ENOMEM;
	lwfp_probe_restore(space, probe, LWFP_REMOVED);
	return true;
}

/*
 * The current thread has trapped on a breakpoint at @addr that has no probe. The
 * space is entered. Returns true if it was a copy of ours; the thread should then
 * go on from @addr.
 */
bool lwfp_heal_copy(struct lwfp_space *space, unsigned long addr)
{
	struct search search = {};
	bool healed = false;

	if (trap_is_awaited() || !space->ops->may_hold_copy(space, addr) ||
	    lwfp_read_imprint(space, addr, &search.copy) < 0 || !find_original(space, &search))
		return false;

	report(space, &search);
	/* In a short function, the breakpoints that follow have too little around them. */
	for (int i = LWFP_MAX_INSN - 1; i >= 0; i--) {
		if ((search.match.breakpoints & BIT(i)) && !lwfp_probe_at(space, addr + i))
			healed = restore(space, addr + i, search.original.code[i]);
	}
	return healed;
}
