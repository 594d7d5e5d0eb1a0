// SPDX-License-Identifier: GPL-2.0
/* ENCLS, the driver's instruction. Like the real one, it never sleeps. */

#include <linux/smp.h>

#include "model.h"

static int run_leaf(int leaf, unsigned long *rbx, void *rcx, void *rdx)
{
	switch (leaf) {
	case ECREATE:
		return sgx_model_ecreate((void *)*rbx, rcx);
	case EADD:
		return sgx_model_eadd((void *)*rbx, rcx);
	case EEXTEND:
		return sgx_model_eextend((void *)*rbx, rcx);
	case EINIT:
		return sgx_model_einit((void *)*rbx, rcx);
	case EREMOVE:
		return sgx_model_eremove(rcx);
	case EDGBRD:
		return sgx_model_edbgrd(rcx, rbx);
	case EDGBWR:
		return sgx_model_edbgwr(rcx, *rbx);
	case EPA:
		return sgx_model_epa(rcx);
	case EBLOCK:
		return sgx_model_eblock(rcx);
	case ETRACK:
		return sgx_model_etrack(rcx);
	case EWB:
		return sgx_model_ewb((void *)*rbx, rcx, rdx);
	case ELDU:
		return sgx_model_eldu((void *)*rbx, rcx, rdx);
	case EAUG:
		return sgx_model_eaug((void *)*rbx, rcx);
	case EMODPR:
		return sgx_model_emodpr((void *)*rbx, rcx);
	case EMODT:
		return sgx_model_emodt((void *)*rbx, rcx);
	default:
		return ENCLS_GP;
	}
}

static int run_atomically(int leaf, unsigned long *rbx, unsigned long rcx, unsigned long rdx)
{
	unsigned long flags;
	int ret;

	raw_spin_lock_irqsave(&sgx_model_lock, flags);
	ret = run_leaf(leaf, rbx, (void *)rcx, (void *)rdx);
	raw_spin_unlock_irqrestore(&sgx_model_lock, flags);
	return ret;
}

/* Returns 0, the leaf's error code, or a vector with SGX_ENCLS_FAULT_FLAG. */
int sgx_model_encls(int leaf, unsigned long *rbx, unsigned long rcx, unsigned long rdx)
{
	int ret = run_atomically(leaf, rbx, rcx, rdx);

	if (ret != SGX_ENCLAVE_ACT)
		return ret;

	/*
	 * A paravirtual TLB flush sends no interrupt to a preempted vCPU. On
	 * hardware the preemption would have been an exit already.
	 */
	kick_all_cpus_sync();
	return run_atomically(leaf, rbx, rcx, rdx);
}
