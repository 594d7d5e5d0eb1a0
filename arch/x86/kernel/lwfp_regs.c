// SPDX-License-Identifier: GPL-2.0
/* The current thread's user registers that are not in pt_regs. */
#include <linux/sched.h>
#include <asm/fpu/api.h>
#include <asm/fsgsbase.h>
#include <asm/lwfp.h>

#define READ_XMM(n)								\
	case n:									\
		asm volatile("movq %%xmm" #n ", %0" : "=r" (value));		\
		break

static u64 live_xmm(unsigned int nr)
{
	u64 value = 0;

	switch (nr) {
	READ_XMM(0);
	READ_XMM(1);
	READ_XMM(2);
	READ_XMM(3);
	READ_XMM(4);
	READ_XMM(5);
	READ_XMM(6);
	READ_XMM(7);
	READ_XMM(8);
	READ_XMM(9);
	READ_XMM(10);
	READ_XMM(11);
	READ_XMM(12);
	READ_XMM(13);
	READ_XMM(14);
	READ_XMM(15);
	}
	return value;
}

/* Interrupts are either on, or have been off since the trap, so nothing was saved. */
u64 arch_lwfp_vector_reg(unsigned int nr)
{
	u64 value;

	if (irqs_disabled())
		return WARN_ON_ONCE(test_thread_flag(TIF_NEED_FPU_LOAD)) ? 0 : live_xmm(nr);

	fpregs_lock_and_load();
	value = live_xmm(nr);
	fpregs_unlock();
	return value;
}

u64 arch_lwfp_segment_base(unsigned int nr)
{
	return nr ? x86_gsbase_read_task(current) : x86_fsbase_read_task(current);
}
