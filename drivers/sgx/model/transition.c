// SPDX-License-Identifier: GPL-2.0
/*
 * Into and out of enclave mode: EENTER, ERESUME, EEXIT and the asynchronous
 * exit. Enclave code runs natively, in user mode. Any entry to the kernel ends
 * enclave mode, so its state belongs to a CPU and not to a task, and
 * scheduling, signals, fork and exit never meet it.
 */

#include <linux/percpu.h>
#include <asm/enclu.h>
#include <asm/fpu/xcr.h>
#include <asm/fsgsbase.h>
#include <asm/msr.h>
#include <asm/pkru.h>

#include "model.h"

#define RESUMED_FLAGS		(ARITHMETIC_FLAGS | X86_EFLAGS_DF | X86_EFLAGS_NT | \
				 X86_EFLAGS_RF | X86_EFLAGS_AC | X86_EFLAGS_ID)

#define EXITINFO_VALID		BIT(31)
#define EXITINFO_HARDWARE	(3 << 8)
#define EXITINFO_SOFTWARE	(6 << 8)

#define FOR_EACH_GPR(op) do {						\
	op(ax); op(cx); op(dx); op(bx); op(sp); op(bp); op(si); op(di);	\
	op(r8); op(r9); op(r10); op(r11); op(r12); op(r13); op(r14); op(r15); \
} while (0)

/* The end of an SSA frame. */
struct ssa_tail {
	/* EXINFO, if MISCSELECT asks for it */
	u64 fault_address;
	u32 error_code;
	u32 exinfo_reserved;
	/* GPRSGX */
	u64 ax, cx, dx, bx, sp, bp, si, di, r8, r9, r10, r11, r12, r13, r14, r15;
	u64 flags;
	u64 ip;
	u64 host_sp;
	u64 host_bp;
	u32 exit_info;
	u8 reserved[3];
	u8 notify;
	u64 fs_base;
	u64 gs_base;
};

static_assert(sizeof(struct ssa_tail) == SGX_SSA_MISC_EXINFO_SIZE + SGX_SSA_GPRS_SIZE);

/* One stay in an enclave. Its pages are resident until @threads is decremented. */
struct visit {
	struct sgx_model_enclave *enclave;
	struct sgx_model_epcm *tcs_page;
	struct sgx_tcs *tcs;
	atomic_t *threads;
	bool opted_in;
	bool notifies;		/* the TCS allows AEX-Notify */

	/* The frame that an asynchronous exit will fill. */
	u32 frame;
	void *xsave_area;
	struct ssa_tail *ssa;

	struct {
		unsigned long aep, fs_base, gs_base, trap_flag;
		u64 xcr0, efer;
		u32 pkru;
		u16 cs, ss;
	} host;
};

/* Where an entry leads; read once from the EPC, then checked. */
struct destination {
	unsigned long ip, fs_base, gs_base;
};

DEFINE_PER_CPU(bool, sgx_model_inside);
static DEFINE_PER_CPU(struct visit, current_visit);

bool sgx_model_opted_in(void)
{
	return this_cpu_ptr(&current_visit)->opted_in;
}

struct sgx_model_enclave *sgx_model_current(void)
{
	return this_cpu_ptr(&current_visit)->enclave;
}

bool sgx_model_in_range(unsigned long address)
{
	return sgx_model_contains(sgx_model_current(), address);
}

static bool protection_fault(struct sgx_model_event *fault)
{
	sgx_model_raise(fault, X86_TRAP_GP);
	return false;
}

static bool find_tcs(struct visit *visit, unsigned long address, struct sgx_model_event *fault)
{
	struct sgx_model_epcm *page;
	u64 flags, attributes;

	if (!PAGE_ALIGNED(address))
		return protection_fault(fault);
	page = sgx_model_walk(address, true, fault);
	if (!page)
		return false;
	if (page->type != SGX_PAGE_TYPE_TCS || !sgx_model_is_settled(page))
		return sgx_model_deny(address, true, fault);

	visit->tcs_page = page;
	visit->tcs = sgx_model_contents(page);
	visit->enclave = page->enclave;

	flags = READ_ONCE(visit->tcs->flags);
	attributes = page->enclave->attributes;
	visit->opted_in = flags & SGX_TCS_DBGOPTIN;
	visit->notifies = flags & SGX_TCS_AEXNOTIFY;

	/* Pairs with leave(): the last visitor is done with CSSA and the frame. */
	if (smp_load_acquire(&page->entered))
		return protection_fault(fault);
	if ((flags & ~(SGX_TCS_DBGOPTIN | SGX_TCS_AEXNOTIFY)) || !(attributes & SGX_ATTR_INIT) ||
	    !PAGE_ALIGNED(visit->tcs->ssa_offset | visit->tcs->fs_offset | visit->tcs->gs_offset))
		return protection_fault(fault);
	/* Only a debugger may make a thread differ from its enclave. */
	if (!visit->opted_in && visit->notifies != !!(attributes & SGX_ATTR_ASYNC_EXIT_NOTIFY))
		return protection_fault(fault);

	return true;
}

/* Only a frame's first and last pages hold state, and only they are checked. */
static bool find_frame(struct visit *visit, u32 frame, struct sgx_model_event *fault)
{
	const struct sgx_model_enclave *enclave = visit->enclave;
	u64 size = (u64)enclave->ssa_frame_size * PAGE_SIZE;
	unsigned long start = enclave->base + (visit->tcs->ssa_offset & PAGE_MASK) + frame * size;
	void *first, *last;

	/* The frame before frame 0 wraps, and so is refused too. */
	if (frame >= visit->tcs->nr_ssa_frames)
		return protection_fault(fault);

	first = sgx_model_translate(start, enclave, true, fault);
	last = first ? sgx_model_translate(start + size - PAGE_SIZE, enclave, true, fault) : NULL;
	if (!last)
		return false;

	visit->frame = frame;
	visit->xsave_area = first;
	visit->ssa = last + PAGE_SIZE - sizeof(*visit->ssa);
	return true;
}

static bool find_destination(struct destination *to, const struct visit *visit, bool resume)
{
	if (resume) {
		to->ip = READ_ONCE(visit->ssa->ip);
		to->fs_base = READ_ONCE(visit->ssa->fs_base);
		to->gs_base = READ_ONCE(visit->ssa->gs_base);
	} else {
		to->ip = visit->enclave->base + READ_ONCE(visit->tcs->entry_offset);
		to->fs_base = visit->enclave->base + READ_ONCE(visit->tcs->fs_offset);
		to->gs_base = visit->enclave->base + READ_ONCE(visit->tcs->gs_offset);
	}

	return max3(to->ip, to->fs_base, to->gs_base) < TASK_SIZE_MAX;
}

/*
 * Everything that can fail in an entry. On success the TCS is ours. If the frame to
 * be resumed asks to be notified, *@resume is cleared and ERESUME acts as EENTER.
 */
static bool claim(struct visit *visit, struct destination *to, const struct pt_regs *regs,
		  bool *resume, struct sgx_model_event *fault)
{
	if (regs->cx >= TASK_SIZE_MAX)
		return protection_fault(fault);
	if (!find_tcs(visit, regs->bx, fault) ||
	    !find_frame(visit, READ_ONCE(visit->tcs->ssa_index) - *resume, fault))
		return false;
	if (*resume && visit->notifies && (READ_ONCE(visit->ssa->notify) & 1)) {
		*resume = false;
		if (!find_frame(visit, visit->frame + 1, fault))
			return false;
	}
	if (!find_destination(to, visit, *resume))
		return protection_fault(fault);
	if (*resume && !sgx_model_restore_xstate(visit->xsave_area, visit->enclave->xfrm))
		return protection_fault(fault);

	visit->tcs_page->entered = true;
	visit->threads = &visit->enclave->threads[visit->enclave->epoch % 2];
	atomic_inc(visit->threads);
	return true;
}

static void begin(struct visit *visit, const struct destination *to, struct pt_regs *regs)
{
	visit->host.aep = regs->cx;
	visit->host.cs = regs->cs;
	visit->host.ss = regs->ss;
	visit->host.trap_flag = regs->flags & X86_EFLAGS_TF;
	visit->host.fs_base = x86_fsbase_read_cpu();
	visit->host.gs_base = x86_gsbase_read_cpu_inactive();
	visit->host.xcr0 = xgetbv(XCR_XFEATURE_ENABLED_MASK);
	visit->host.efer = native_rdmsrq(MSR_EFER);
	visit->host.pkru = read_pkru();

	regs->flags &= ~X86_EFLAGS_RF;
	if (!visit->opted_in)
		regs->flags &= ~X86_EFLAGS_TF;

	x86_fsbase_write_cpu(to->fs_base);
	x86_gsbase_write_cpu_inactive(to->gs_base);
	write_pkru(sgx_model_enclave_pkru(visit->host.pkru));
	xsetbv(XCR_XFEATURE_ENABLED_MASK, visit->enclave->xfrm);
	/* SYSCALL becomes a true #UD, which leaves RCX and R11 alone. */
	native_wrmsrq(MSR_EFER, visit->host.efer & ~EFER_SCE);
	__this_cpu_write(sgx_model_inside, true);
}

static void leave(struct visit *visit, struct pt_regs *regs)
{
	native_wrmsrq(MSR_EFER, visit->host.efer);
	xsetbv(XCR_XFEATURE_ENABLED_MASK, visit->host.xcr0);
	write_pkru(visit->host.pkru);
	x86_fsbase_write_cpu(visit->host.fs_base);
	x86_gsbase_write_cpu_inactive(visit->host.gs_base);

	regs->cx = visit->host.aep;
	regs->cs = visit->host.cs;
	regs->ss = visit->host.ss;
	regs->flags &= ~X86_EFLAGS_RF;
	if (!visit->opted_in)
		regs->flags = (regs->flags & ~X86_EFLAGS_TF) | visit->host.trap_flag;

	__this_cpu_write(sgx_model_inside, false);
	/* Pairs with find_tcs(). */
	smp_store_release(&visit->tcs_page->entered, false);
	atomic_dec_return_release(visit->threads);
}

static void eenter(struct visit *visit, struct pt_regs *regs)
{
	visit->ssa->host_sp = regs->sp;
	visit->ssa->host_bp = regs->bp;
	regs->ax = visit->frame;
	regs->cx = regs->ip + ENCLU_SIZE;
}

static void eresume(struct visit *visit, struct pt_regs *regs)
{
#define LOAD(name) (regs->name = visit->ssa->name)
	FOR_EACH_GPR(LOAD);
	regs->flags = (regs->flags & ~RESUMED_FLAGS) | (visit->ssa->flags & RESUMED_FLAGS);
	WRITE_ONCE(visit->tcs->ssa_index, visit->frame);
}

/*
 * EENTER or ERESUME. Sets @event to the exception that follows, if any: one
 * that ENCLU raises, or one in the enclave before its first instruction.
 */
void sgx_model_enter(struct pt_regs *regs, struct sgx_model_event *event)
{
	struct visit *visit = this_cpu_ptr(&current_visit);
	bool resume = (u32)regs->ax == ERESUME;
	struct destination to;
	bool claimed;

	raw_spin_lock(&sgx_model_lock);
	claimed = claim(visit, &to, regs, &resume, event);
	raw_spin_unlock(&sgx_model_lock);
	if (!claimed)
		return;

	sgx_model_count((u32)regs->ax == ERESUME ? SGX_MODEL_ERESUME : SGX_MODEL_EENTER);
	begin(visit, &to, regs);
	if (resume)
		eresume(visit, regs);
	else
		eenter(visit, regs);
	regs->ip = to.ip;

	if (!resume && (regs->flags & X86_EFLAGS_TF))
		sgx_model_raise(event, X86_TRAP_DB);
	else if (!sgx_model_in_range(regs->ip))
		sgx_model_raise(event, X86_TRAP_GP);
	else
		sgx_model_raise(event, SGX_MODEL_NO_EVENT);
}

/* Gives up the running frame: the next exit fills the one before it. */
bool sgx_model_edeccssa(struct sgx_model_event *fault)
{
	struct visit *visit = this_cpu_ptr(&current_visit);

	if (!find_frame(visit, visit->frame - 1, fault))
		return false;

	WRITE_ONCE(visit->tcs->ssa_index, visit->frame);
	return true;
}

/* EEXIT scrubs nothing and does not restore the stack. */
void sgx_model_exit(struct pt_regs *regs)
{
	regs->ip = regs->bx;
	leave(this_cpu_ptr(&current_visit), regs);
	sgx_model_count(SGX_MODEL_EEXIT);
}

static bool is_fault(int vector)
{
	return vector < NUM_EXCEPTION_VECTORS && vector != X86_TRAP_DB &&
	       vector != X86_TRAP_NMI && vector != X86_TRAP_MC;
}

static void save_cause(const struct visit *visit, const struct sgx_model_event *event)
{
	struct ssa_tail *ssa = visit->ssa;

	ssa->exit_info = 0;

	switch (event->vector) {
	case X86_TRAP_BP:
		ssa->exit_info = EXITINFO_VALID | EXITINFO_SOFTWARE | event->vector;
		break;
	case X86_TRAP_GP:
	case X86_TRAP_PF:
		if (!(visit->enclave->miscselect & SGX_MISC_EXINFO))
			break;
		ssa->fault_address = event->vector == X86_TRAP_PF ? event->address : 0;
		ssa->error_code = event->error_code;
		ssa->exinfo_reserved = 0;
		fallthrough;
	case X86_TRAP_DE:
	case X86_TRAP_DB:
	case X86_TRAP_BR:
	case X86_TRAP_UD:
	case X86_TRAP_MF:
	case X86_TRAP_AC:
	case X86_TRAP_XF:
		ssa->exit_info = EXITINFO_VALID | EXITINFO_HARDWARE | event->vector;
		break;
	}
}

/* The asynchronous exit. It takes no lock and cannot fault: it may be in an NMI. */
void sgx_model_aex(struct pt_regs *regs, struct sgx_model_event *event)
{
	struct visit *visit = this_cpu_ptr(&current_visit);
	struct ssa_tail *ssa = visit->ssa;

#define SAVE_AND_SCRUB(name) (ssa->name = regs->name, regs->name = 0)
	FOR_EACH_GPR(SAVE_AND_SCRUB);
	ssa->ip = regs->ip;
	ssa->flags = (regs->flags & ~X86_EFLAGS_TF) | (is_fault(event->vector) ? X86_EFLAGS_RF : 0);
	ssa->fs_base = x86_fsbase_read_cpu();
	ssa->gs_base = x86_gsbase_read_cpu_inactive();
	sgx_model_save_xstate(visit->xsave_area, visit->enclave->xfrm, event->vector);
	save_cause(visit, event);
	WRITE_ONCE(visit->tcs->ssa_index, visit->frame + 1);

	regs->ax = ERESUME;
	regs->bx = visit->tcs_page->address;
	regs->sp = ssa->host_sp;
	regs->bp = ssa->host_bp;
	regs->ip = visit->host.aep;
	regs->flags &= ~ARITHMETIC_FLAGS;
	event->address &= PAGE_MASK;
	leave(visit, regs);

	sgx_model_count(SGX_MODEL_AEX);
	if (event->vector == X86_TRAP_BP)
		sgx_model_count(SGX_MODEL_AEX_BREAKPOINT);
}
