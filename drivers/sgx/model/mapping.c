// SPDX-License-Identifier: GPL-2.0
/*
 * User mappings of the EPC. Two protection keys stand in for the checks that
 * the processor makes against the EPCM. They are put in the page tables and
 * not in the VMA, because a fault is handled after the exit, when the thread
 * has lost its right to the key.
 */

#include <linux/pgtable.h>
#include <linux/pkeys.h>
#include <linux/uaccess.h>
#include <asm/pkru.h>
#include <asm/trap_pf.h>

#include "model.h"

/* Open to a thread in enclave mode. The default PKRU denies both. */
#define PKEY_ENCLAVE	15
/* Open to nobody: a TCS, or a page that can only be executed. */
#define PKEY_SEALED	14

#define PKRU_BITS(bits, pkey)	((bits) << ((pkey) * PKRU_BITS_PER_PKEY))

u32 sgx_model_enclave_pkru(u32 host_pkru)
{
	return (host_pkru & ~PKRU_BITS(PKRU_AD_BIT | PKRU_WD_BIT, PKEY_ENCLAVE)) |
	       PKRU_BITS(PKRU_AD_BIT, PKEY_SEALED);
}

/* Keeps pkey_alloc() from handing the keys out. */
void sgx_model_mmap(struct vm_area_struct *vma)
{
	mmap_assert_write_locked(vma->vm_mm);

	mm_set_pkey_allocated(vma->vm_mm, PKEY_ENCLAVE);
	mm_set_pkey_allocated(vma->vm_mm, PKEY_SEALED);
}

/* mprotect() is replacing @old with @pte, which has the VMA's key. */
pte_t sgx_model_keep_pkey(pte_t old, pte_t pte)
{
	if (!sgx_model_pfn_epcm(pte_pfn(old)))
		return pte;

	return pte_set_flags(pte_clear_flags(pte, _PAGE_PKEY_MASK),
			     pte_flags(old) & _PAGE_PKEY_MASK);
}

/* The driver sees to it that @vma has no more rights than the page. */
pgprot_t sgx_model_pgprot(struct vm_area_struct *vma, unsigned long pfn)
{
	bool readable = sgx_model_pfn_epcm(pfn)->permissions & SGX_SECINFO_R;
	pgprotval_t pkey = readable ? PKEY_ENCLAVE : PKEY_SEALED;

	return __pgprot((pgprot_val(vma->vm_page_prot) & ~_PAGE_PKEY_MASK) |
			pkey << _PAGE_BIT_PKEY_BIT0);
}

/* Reads a byte of user memory that is mapped now, whatever its key. */
bool sgx_model_peek(unsigned long address, u8 *byte)
{
	u32 pkru = read_pkru();
	long err;

	write_pkru(0);
	err = copy_from_user_nofault(byte, (void __user *)address, 1);
	write_pkru(pkru);
	return !err;
}

/*
 * With interrupts off, page tables are not freed under us. A huge page comes
 * back as a writable entry for frame 0, which is not in the EPC either.
 */
static pte_t find_pte(unsigned long address)
{
	pgd_t *pgdp = pgd_offset(current->mm, address);
	pgd_t pgd = pgdp_get(pgdp);
	p4d_t *p4dp, p4d;
	pud_t *pudp, pud;
	pmd_t pmd;

	lockdep_assert_irqs_disabled();

	if (pgd_none(pgd))
		return __pte(0);

	p4dp = p4d_offset_lockless(pgdp, pgd, address);
	p4d = p4dp_get(p4dp);
	if (!p4d_present(p4d))
		return __pte(0);

	pudp = pud_offset_lockless(p4dp, p4d, address);
	pud = pudp_get(pudp);
	if (!pud_present(pud))
		return __pte(0);
	if (pud_leaf(pud))
		return pfn_pte(0, PAGE_SHARED);

	pmd = pmdp_get_lockless(pmd_offset_lockless(pudp, pud, address));
	if (!pmd_present(pmd))
		return __pte(0);
	if (pmd_leaf(pmd))
		return pfn_pte(0, PAGE_SHARED);

	return ptep_get_lockless(pte_offset_kernel(&pmd, address));
}

static bool epcm_allows(const struct sgx_model_epcm *page, unsigned long address,
			enum sgx_page_type type, const struct sgx_model_enclave *owner)
{
	if (!page || !page->valid || page->blocked || page->type != type ||
	    page->address != address)
		return false;

	return !owner || (page->enclave == owner && (page->permissions & SGX_SECINFO_W));
}

/*
 * Finds a page that ENCLU is going to write: a TCS, or with @owner a page of
 * one of its SSA frames. Returns NULL and sets @fault where ENCLU would fault.
 */
struct sgx_model_epcm *sgx_model_translate(unsigned long address, enum sgx_page_type type,
					   const struct sgx_model_enclave *owner,
					   struct sgx_model_event *fault)
{
	unsigned long error_code = X86_PF_USER | X86_PF_WRITE;
	struct sgx_model_epcm *page;
	pte_t pte;
	u8 byte;

	lockdep_assert_held(&sgx_model_lock);

	if (!PAGE_ALIGNED(address) || address >= TASK_SIZE_MAX) {
		sgx_model_raise(fault, X86_TRAP_GP);
		return NULL;
	}

	pte = find_pte(address);
	if (!(pte_flags(pte) & _PAGE_PRESENT))
		goto page_fault;

	error_code |= X86_PF_PROT;
	if (!(pte_flags(pte) & _PAGE_RW))
		goto page_fault;

	error_code |= X86_PF_SGX;
	page = sgx_model_pfn_epcm(pte_pfn(pte));
	if (!epcm_allows(page, address, type, owner))
		goto page_fault;

	/* The reclaimer goes by the accessed bit. */
	if (!pte_young(pte))
		sgx_model_peek(address, &byte);
	return page;

page_fault:
	*fault = (struct sgx_model_event){ X86_TRAP_PF, error_code, address };
	return NULL;
}
