// SPDX-License-Identifier: GPL-2.0
/*
 * A hit in an enclave. A breakpoint there is a fault, which reaches us after an
 * asynchronous exit: the registers are the host's, and the enclave's are in its
 * SSA frame, with the site as their ip. We count the hit and emulate the instruction
 * on that frame. A thread that we leave as it is tries the same address again.
 */
#include <linux/mm.h>
#include <asm/lwfp_sgx.h>
#include <asm/trapnr.h>

#include "count.h"
#include "enclave.h"
#include "enclave_events.h"
#include "enclave_hit.h"
#include "output.h"
#include "probe.h"
#include "space.h"
#include "table.h"
#include "task.h"
#include "text.h"

static bool needs_registers(struct lwfp_probe *probe)
{
	struct lwfp_claim *claim;

	hlist_for_each_entry(claim, &probe->claims, in_probe) {
		if (READ_ONCE(claim->set->needs_regs))
			return true;
	}
	return false;
}

/* Did the thread stop at a breakpoint that has been restored since? */
static bool breakpoint_has_gone(struct lwfp_sgx_cpu *cpu)
{
	u8 byte;

	return lwfp_sgx_exited_at_breakpoint(cpu) &&
	       !sgx_debug_read(cpu->encl, cpu->regs.ip, &byte, 1) && byte != LWFP_BREAKPOINT;
}

static struct lwfp_sgx_cpu *to_cpu(struct lwfp_context *context)
{
	return container_of(context->regs, struct lwfp_sgx_cpu, regs);
}

/* A program reads what the enclave could: its own pages, and its host's. */
static int read_operand(struct lwfp_context *context, unsigned long addr, void *buf, size_t len)
{
	struct sgx_encl *encl = to_cpu(context)->encl;
	int err;

	if (sgx_debug_page_access(encl, addr) & VM_READ)
		return sgx_debug_read(encl, addr, buf, len);

	mmap_read_lock(current->mm);
	err = lwfp_text_peek(addr, buf, len);
	mmap_read_unlock(current->mm);
	return err;
}

static u64 read_special(struct lwfp_context *context, enum lwfp_op op, unsigned int nr)
{
	return op == LWFP_OP_VECTOR ? lwfp_sgx_vector_reg(to_cpu(context), nr) :
				      lwfp_sgx_segment_base(to_cpu(context), nr);
}

static struct lwfp_context context_of(struct lwfp_sgx_cpu *cpu)
{
	return (struct lwfp_context){
		.regs = &cpu->regs,
		.read = read_operand,
		.special = read_special,
		.next = LWFP_ALL_CLAIMS,
	};
}

static void expect_retry(struct lwfp_sgx_cpu *cpu, unsigned long addr)
{
	lwfp_task_get(current)->enclave_retry =
		(struct lwfp_interrupted){ addr, lwfp_sgx_stack_pointer(cpu) };
}

/* Was this hit counted before its instruction found a page missing? */
static bool take_retry(struct lwfp_sgx_cpu *cpu)
{
	struct lwfp_task *task = current->lwfp;

	if (!task || task->enclave_retry.ip != cpu->regs.ip ||
	    task->enclave_retry.sp != lwfp_sgx_stack_pointer(cpu))
		return false;
	task->enclave_retry.ip = 0;
	return true;
}

/* Returns true if the hit has been counted, and the instruction must now be emulated. */
static bool count_hit(struct lwfp_space *space, struct lwfp_probe *probe,
		      struct lwfp_sgx_cpu *cpu)
{
	struct lwfp_context context = context_of(cpu);

	if (lwfp_probe_check(space, probe, true))
		return false;
	if (hlist_empty(&probe->claims)) {
		lwfp_probe_restore(space, probe, LWFP_FAILED);
		return false;
	}
	if (needs_registers(probe) && lwfp_sgx_load_all(cpu))
		return false;

	if (!take_retry(cpu))
		lwfp_count_slowly(probe, &context);
	return true;
}

/* Only the CPU can run this instruction, so the site has to end. */
static void give_up(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_probe *probe;

	lwfp_space_enter(space);
	probe = lwfp_probe_at(space, addr);
	if (probe && !lwfp_probe_check(space, probe, true))
		lwfp_probe_restore(space, probe, LWFP_FAILED);
	lwfp_space_leave(space);
}

static bool holds_at(struct lwfp_space *space, unsigned long addr)
{
	struct lwfp_probe *probe;

	guard(rcu)();
	probe = rhashtable_lookup(&space->table, &addr, lwfp_table_params);
	/* A probe is not ready while one of its sites holds. */
	return READ_ONCE(space->nr_holds) && probe && !READ_ONCE(probe->ready);
}

static bool handle_exit(struct lwfp_space *space, struct pt_regs *regs, int trapnr)
{
	struct lwfp_probe *probe;
	struct lwfp_sgx_cpu cpu;
	bool ours, held = false, counted = false;
	struct lwfp_insn insn;
	unsigned long addr;
	int err;

	err = lwfp_sgx_open(&cpu, to_enclave(space)->encl, regs->bx);
	if (err)
		return err == -ENOMEM || err == -EINTR;
	addr = cpu.regs.ip;

	if (current->mm->lwfp && holds_at(space, addr) && !lwfp_sgx_load_all(&cpu)) {
		held = true;
		lwfp_hold_at_site(current->mm->lwfp, space, context_of(&cpu));
	}

	lwfp_space_enter(space);
	probe = lwfp_probe_at(space, addr);
	ours = probe || held || (trapnr == X86_TRAP_BP && breakpoint_has_gone(&cpu));
	if (ours)
		lwfp_sgx_hide_exit(&cpu);
	if (probe && !cpu.err) {
		/* #UD means that DBGOPTIN is clear: this TCS is newer than the first site. */
		if (trapnr == X86_TRAP_UD)
			sgx_debug_opt_in(cpu.encl);
		counted = count_hit(space, probe, &cpu);
	}
	if (counted)
		insn = probe->insn;
	lwfp_space_leave(space);
	if (!counted)
		return ours;

	lwfp_enclave_output_state();
	err = lwfp_sgx_emulate(&cpu, &insn);
	if (err == -EAGAIN || cpu.fault.is_retried)
		expect_retry(&cpu, addr);
	if (cpu.fault.vector)
		lwfp_sgx_raise_fault(&cpu, regs);
	else if (err && err != -EAGAIN)
		give_up(space, addr);
	else if (!err && arch_lwfp_stepping(regs))
		arch_lwfp_report_step(regs);
	return true;
}

static bool follows_host_probe(struct pt_regs *regs)
{
	struct lwfp_mm *lmm = lwfp_mm_of(current->mm);
	unsigned long addr = arch_lwfp_trap_addr(regs);

	return lmm && rhashtable_lookup_fast(&lmm->space.table, &addr, lwfp_table_params);
}

bool lwfp_enclave_hit(struct pt_regs *regs, int trapnr)
{
	struct lwfp_space *space;
	struct sgx_encl *encl;
	bool ours;

	/* #UD is routine for some runtimes, which should not pay unless they are probed. */
	if (trapnr != X86_TRAP_BP && !lwfp_any_enclave_space())
		return false;

	local_irq_enable();
	encl = lwfp_enclave_get(current->mm, regs->bx);
	space = lwfp_enclave_space(encl);
	if (encl) {
		ours = space && handle_exit(space, regs, trapnr);
		sgx_debug_put(encl);
	} else {
		/* It was unmapped after the exit, so let the thread fault as it returns. */
		ours = trapnr == X86_TRAP_BP && !follows_host_probe(regs) &&
		       lwfp_sgx_is_resuming(regs);
	}
	local_irq_disable();
	return ours;
}

void lwfp_count_source(enum lwfp_source source)
{
	guard(irqsave)();
	lwfp_count_events(lwfp_source_events(source), task_pt_regs(current), NULL);
}

void lwfp_count_aex(struct pt_regs *regs)
{
	if (!hlist_empty(lwfp_source_events(LWFP_SOURCE_AEX)) && lwfp_sgx_first_sight(regs))
		lwfp_count_source(LWFP_SOURCE_AEX);
}
