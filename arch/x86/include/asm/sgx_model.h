/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The points at which the software model of SGX stands in for the processor.
 * See Documentation/arch/x86/sgx-model.rst.
 */
#ifndef _ASM_X86_SGX_MODEL_H
#define _ASM_X86_SGX_MODEL_H

#include <linux/mm.h>
#include <asm/cpuid/api.h>
#include <asm/sgx.h>

#ifdef CONFIG_X86_SGX_MODEL
extern bool sgx_model_enabled;
#else
#define sgx_model_enabled false
#endif

/* Called only if sgx_model_enabled. */
bool sgx_model_intercept(struct pt_regs *regs, int vector);
void sgx_model_nmi(struct pt_regs *regs);
int sgx_model_encls(int leaf, unsigned long *rbx, unsigned long rcx, unsigned long rdx);
void sgx_model_cpuid(unsigned int subleaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx);
void sgx_model_set_lepubkeyhash(const u64 *hash);
void sgx_model_mmap(struct vm_area_struct *vma);
pte_t sgx_model_protect(pte_t pte);
pgprot_t sgx_model_pgprot(struct vm_area_struct *vma, unsigned long pfn);

/* For the leaves that leave RBX as it was. */
#define SGX_MODEL_ENCLS(leaf, rbx, rcx, rdx)				\
	sgx_model_encls(leaf, &(unsigned long){ (unsigned long)(rbx) },	\
			(unsigned long)(rcx), (unsigned long)(rdx))

static inline void sgx_cpuid(unsigned int subleaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx)
{
	if (sgx_model_enabled)
		sgx_model_cpuid(subleaf, eax, ebx, ecx, edx);
	else
		cpuid_count(SGX_CPUID, subleaf, eax, ebx, ecx, edx);
}

static inline vm_fault_t sgx_insert_pfn(struct vm_area_struct *vma, unsigned long addr,
					unsigned long pfn)
{
	if (sgx_model_enabled)
		return vmf_insert_pfn_prot(vma, addr, pfn, sgx_model_pgprot(vma, pfn));

	return vmf_insert_pfn(vma, addr, pfn);
}

#endif /* _ASM_X86_SGX_MODEL_H */
