// SPDX-License-Identifier: GPL-2.0
#include "trial.h"

#define INVALID_OPCODE	0x06
#define ARENA_SIZE	512
#define MAX_SNIPPET	48
#define LEGACY_AREA	(XSAVE_XMM0 + 256)
#define PF_PRESENT	1
#define X87_AND_SSE	3
#define MXCSR_DEFAULT	0x1f80
#define MXCSR_ROUNDING	0x6000
#define X87_DEFAULT	0x37f

enum { RBX = 3, RSP, RBP, RSI, RFLAGS = 16, RIP, REGISTERS };

/* The words of these are numbered in the log. */
struct state {
	__u64 regs[REGISTERS];
	__u64 exception[6];
	struct _libc_fpstate fpu;
	__u64 inside[WINDOW / 8], outside[WINDOW / 8];
};

static __u8 *inside, *outside;
static char *frame, *saved;
static int set;

/* Returns the window at the end of the first of three pages. */
static __u8 *make_window(__u8 *pages)
{
	/* A branch into the window must not run its noise. */
	must(!mprotect(pages, PAGE, PROT_READ | PROT_WRITE));
	must(!mprotect(pages + PAGE, PAGE, PROT_READ));
	must(!mprotect(pages + 2 * PAGE, PAGE, PROT_NONE));
	return pages + PAGE - WINDOW;
}

static void prepare_process(void)
{
	__u8 filler[ARENA_SIZE], *stop;

	load_probed(OPTIONS(.miscselect = MISCSELECT_EXINFO, .ssa_frame_pages = 2));
	inside = make_window(data + PAGE);
	outside = make_window(map_pages(3, PROT_READ | PROT_WRITE));
	memset(filler, INVALID_OPCODE, sizeof(filler));
	must(debug_write(data, filler, sizeof(filler)));
	frame = ssa_frame(0);
	saved = gprsgx(0);

	/* A site that stays spares each trial the opting in and out. */
	set = probe(INSTALL("", "nop", "ret"));
	stop = INSTALL("", "ud2", "");
	must(try_call(entry_of(stop), 0) == VECTOR_UD);
}

static void randomize(void *words, size_t size)
{
	for (size_t i = 0; i < size; i += sizeof(__u64)) {
		__u64 value = random_operand();

		memcpy(words + i, &value, sizeof(value));
	}
}

static void choose_state(struct state *state, const __u8 *entry)
{
	*state = (struct state){ .fpu.cwd = X87_DEFAULT };
	state->fpu.mxcsr = MXCSR_DEFAULT | (below(1L << 31) & MXCSR_ROUNDING);
	randomize(state->regs, sizeof(state->regs));
	randomize(state->fpu._xmm, sizeof(state->fpu._xmm));
	randomize(state->inside, WINDOW);
	randomize(state->outside, WINDOW);
	state->regs[RBX] = (long)inside + WINDOW / 2;
	state->regs[RSI] = (long)outside + WINDOW / 2;
	state->regs[RSP] = (long)inside + WINDOW / 4;
	state->regs[RFLAGS] = below(1L << 31) & RFLAGS_ARITHMETIC;
	state->regs[RIP] = (long)entry;
}

static void read_fpu(struct _libc_fpstate *fpu)
{
	__u64 in_use = peek(frame + XSAVE_XSTATE_BV);

	must(debug_read(frame, fpu, LEGACY_AREA));
	if (!(in_use & 1)) {
		*(__u64 *)fpu = X87_DEFAULT;
		memset(fpu->_st, 0, sizeof(fpu->_st));
	}
	if (!(in_use & 2))
		memset(fpu->_xmm, 0, sizeof(fpu->_xmm));
	/* Processors differ on when they record the last x87 instruction. */
	fpu->fop = 0;
	fpu->rip = 0;
	fpu->rdp = 0;
}

static void run_from(const struct state *start, struct state *end, long undefined)
{
	int vector;

	must(debug_write(saved, start->regs, sizeof(start->regs)));
	must(debug_write(frame, &start->fpu, LEGACY_AREA));
	poke(frame + XSAVE_XSTATE_BV, X87_AND_SSE);
	must(debug_write(inside, start->inside, WINDOW));
	memcpy(outside, start->outside, WINDOW);

	vector = try_resume();
	*end = (struct state){ .exception = {
		vector, thread.run.exception_error_code, thread.run.exception_addr,
		(__u32)peek(saved + GPR_EXITINFO),
	} };
	if (vector == VECTOR_PF || vector == VECTOR_GP)
		must(debug_read(saved + EXINFO_MADDR, &end->exception[4], -EXINFO_MADDR));
	/* The emulator does not tell whether a page of the kernel's is present. */
	if (vector == VECTOR_PF && (long)end->exception[4] < 0)
		end->exception[5] |= PF_PRESENT;
	must(debug_read(saved, end->regs, sizeof(end->regs)));
	end->regs[RFLAGS] &= ~undefined;
	read_fpu(&end->fpu);
	must(debug_read(inside, end->inside, WINDOW));
	memcpy(end->outside, outside, WINDOW);
}

static bool same_words(const char *name, const void *bare, const void *probed, size_t size)
{
	const __u64 *expected = bare, *seen = probed;

	for (size_t i = 0; i < size / sizeof(*seen); i++) {
		if (expected[i] != seen[i]) {
			fprintf(stderr, "# %s[%zu] is %#llx, not %#llx\n", name, i, seen[i],
				expected[i]);
			return false;
		}
	}
	return true;
}

#define SAME_FIELD(field) same_words(#field, &bare.field, &probed.field, sizeof(bare.field))

static bool is(const char *name, __u64 expected, __u64 seen)
{
	return same_words(name, &expected, &seen, sizeof(seen));
}

/* Guards against a trial that never does what it was written to do. */
static bool ends_as_meant(const struct enclave_trial *trial, const struct state *bare)
{
	bool at_site = bare->regs[RIP] == (long)data + SITE_OFFSET;

	return trial->may_fault ||
	       (is("the bare run's exception", trial->vector ?: VECTOR_UD, bare->exception[0]) &&
		(trial->vector || is("whether it stopped at the site", false, at_site)));
}

static bool same_once(const struct enclave_trial *trial, const __u8 *site)
{
	struct state start, bare, probed;
	long before = hits(set);

	choose_state(&start, site - trial->snippet.site);
	run_from(&start, &bare, trial->undefined);
	/* QEMU takes a branch to a wild address too late to be a reference. */
	if (trial->may_be_refused && bare.regs[RIP] - (long)enclave.base >= enclave.size)
		return true;
	if (!ends_as_meant(trial, &bare) || !is("the site's status", 0, add_site(set, 0, site)))
		return false;
	run_from(&start, &probed, trial->undefined);

	return is("the removal's status", trial->ends_site ? -ENOENT : 0,
		  remove_site(set, 0, site)) &&
	       SAME_FIELD(exception) && SAME_FIELD(regs) && SAME_FIELD(fpu) && SAME_FIELD(inside) &&
	       SAME_FIELD(outside) && is("the count", 1, hits(set) - before);
}

static bool is_refused(const __u8 *site)
{
	int status = add_site(set, 0, site);

	must(status ? status == -EOPNOTSUPP || status == -EILSEQ : !remove_site(set, 0, site));
	return status;
}

bool same_in_enclave(struct enclave_trial trial)
{
	const struct snippet *snippet = &trial.snippet;
	__u8 code[2 * MAX_SNIPPET], *site;
	bool same = true;
	long failed;

	if (!set)
		prepare_process();
	site = data + SITE_OFFSET;
	must(snippet->size <= MAX_SNIPPET);
	memset(code, INVALID_OPCODE, sizeof(code));
	put_code(code + MAX_SNIPPET - snippet->site, *snippet);
	must(debug_write(site - MAX_SNIPPET, code, sizeof(code)));
	if (trial.may_be_refused && is_refused(site))
		return true;

	failed = set_info(set).failed;
	for (int i = 0; i < (trial.runs ?: 2) && same; i++) {
		failed += trial.ends_site;
		same = same_once(&trial, site) &&
		       is("sites that failed", failed, set_info(set).failed);
	}
	if (!same) {
		fprintf(stderr, "# in \"%s\":", snippet->text);
		for (long i = snippet->site; i < snippet->size; i++)
			fprintf(stderr, " %02x", snippet->bytes[i]);
		fputc('\n', stderr);
	}
	return same;
}
