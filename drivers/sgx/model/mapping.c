// SPDX-License-Identifier: GPL-2.0
/*
 * User mappings of the EPC. Three protection keys and the NX bit stand in for the
 * checks that the processor makes against the EPCM. They are put in the page
 * tables and not in the VMA, because a fault is handled after the exit, when the
 * thread has lost its right to the key.
 *
 * When a page loses a permission, the driver unmaps it. When it gains one, its
 * entry is brought up to date at the next fault, which the kernel never sees.
 */

#include <linux/pgtable.h>
#include <linux/pkeys.h>
#include <linux/uaccess.h>
#include <asm/insn.h>
#include <asm/pkru.h>
#include <asm/trap_pf.h>

#include "model.h"

/* The default PKRU denies all three. The first two open in enclave mode. */
#define PKEY_WRITABLE	15
#define PKEY_READABLE	13
/* A TCS, a page that is yet to be accepted, or one that can only be executed. */
#define PKEY_SEALED	14

#define PKRU_BITS(bits, pkey)	((bits) << ((pkey) * PKRU_BITS_PER_PKEY))

u32 sgx_model_enclave_pkru(u32 host_pkru)
{
	u32 opened = PKRU_BITS(PKRU_AD_BIT | PKRU_WD_BIT, PKEY_WRITABLE) |
		     PKRU_BITS(PKRU_AD_BIT, PKEY_READABLE);

	return (host_pkru & ~opened) | PKRU_BITS(PKRU_WD_BIT, PKEY_READABLE) |
	       PKRU_BITS(PKRU_AD_BIT, PKEY_SEALED);
}

/* Keeps pkey_alloc() from handing the keys out. */
void sgx_model_mmap(struct vm_area_struct *vma)
{
	mmap_assert_write_locked(vma->vm_mm);

	mm_set_pkey_allocated(vma->vm_mm, PKEY_WRITABLE);
	mm_set_pkey_allocated(vma->vm_mm, PKEY_READABLE);
	mm_set_pkey_allocated(vma->vm_mm, PKEY_SEALED);
}

/* Takes from an entry what the EPCM does not allow. */
static pteval_t restrict_to(const struct sgx_model_epcm *page, pteval_t entry)
{
	u8 rights = sgx_model_rights(page);
	pteval_t pkey = rights & SGX_SECINFO_W ? PKEY_WRITABLE :
			rights & SGX_SECINFO_R ? PKEY_READABLE : PKEY_SEALED;

	return (entry & ~_PAGE_PKEY_MASK) | pkey << _PAGE_BIT_PKEY_BIT0 |
	       (rights & SGX_SECINFO_X ? 0 : _PAGE_NX);
}

/* mprotect() is about to install @pte, which has the VMA's key and rights. */
pte_t sgx_model_protect(pte_t pte)
{
	const struct sgx_model_epcm *page = sgx_model_pfn_epcm(pte_pfn(pte));

	return page ? __pte(restrict_to(page, pte_val(pte))) : pte;
}

pgprot_t sgx_model_pgprot(struct vm_area_struct *vma, unsigned long pfn)
{
	return __pgprot(restrict_to(sgx_model_pfn_epcm(pfn), pgprot_val(vma->vm_page_prot)));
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

/* Decodes the instruction at @ip into @insn, which refers to the MAX_INSN_SIZE of @code. */
bool sgx_model_fetch(unsigned long ip, struct insn *insn, u8 *code)
{
	int size = 0;

	while (size < MAX_INSN_SIZE && sgx_model_peek(ip + size, &code[size]))
		size++;
	return !insn_decode(insn, code, size, INSN_MODE_64);
}

/*
 * With interrupts off, page tables are not freed under us. A huge page comes
 * back as a writable entry for frame 0, which is not in the EPC either.
 */
static pte_t *find_pte(unsigned long address)
{
	static pte_t absent, huge = { __PP | __RW | _USR };
	pgd_t *pgdp = pgd_offset(current->mm, address);
	pgd_t pgd = pgdp_get(pgdp);
	p4d_t *p4dp, p4d;
	pud_t *pudp, pud;
	pmd_t pmd;

	lockdep_assert_irqs_disabled();

	if (address >= TASK_SIZE_MAX || pgd_none(pgd))
		return &absent;

	p4dp = p4d_offset_lockless(pgdp, pgd, address);
	p4d = p4dp_get(p4dp);
	if (!p4d_present(p4d))
		return &absent;

	pudp = pud_offset_lockless(p4dp, p4d, address);
	pud = pudp_get(pudp);
	if (!pud_present(pud))
		return &absent;
	if (pud_leaf(pud))
		return &huge;

	pmd = pmdp_get_lockless(pmd_offset_lockless(pudp, pud, address));
	if (!pmd_present(pmd))
		return &absent;
	if (pmd_leaf(pmd))
		return &huge;

	return pte_offset_kernel(&pmd, address);
}

static bool pte_allows(pte_t pte, bool write)
{
	return (pte_flags(pte) & _PAGE_PRESENT) && (!write || (pte_flags(pte) & _PAGE_RW));
}

/* The EPC page that @pte leads to, if it allows the access. */
static struct sgx_model_epcm *page_of(pte_t pte, bool write)
{
	return pte_allows(pte, write) ? sgx_model_pfn_epcm(pte_pfn(pte)) : NULL;
}

bool sgx_model_maps_epc(unsigned long address, bool write)
{
	return page_of(ptep_get_lockless(find_pte(address)), write);
}

static void raise_page_fault(unsigned long address, bool write, unsigned long cause,
			     struct sgx_model_event *fault)
{
	*fault = (struct sgx_model_event){
		X86_TRAP_PF, X86_PF_USER | (write ? X86_PF_WRITE : 0) | cause, address
	};
}

/* The page tables allow the access, and the EPCM does not. Returns NULL. */
void *sgx_model_deny(unsigned long address, bool write, struct sgx_model_event *fault)
{
	raise_page_fault(address, write, X86_PF_PROT | X86_PF_SGX, fault);
	return NULL;
}

static unsigned long cause_of_fault(pte_t pte)
{
	return pte_flags(pte) & _PAGE_PRESENT ? X86_PF_PROT : 0;
}

/* An operand of an emulated instruction, with the thread's own rights. */
bool sgx_model_copy(unsigned long address, void *buffer, size_t size, bool write,
		    struct sgx_model_event *fault)
{
	while (size) {
		size_t part = min(size, PAGE_SIZE - offset_in_page(address));
		void __user *user = (void __user *)address;

		if (!access_ok(user, part)) {
			sgx_model_raise(fault, X86_TRAP_GP);
			return false;
		}
		if (write ? copy_to_user_nofault(user, buffer, part) :
			    copy_from_user_nofault(buffer, user, part)) {
			pte_t pte = ptep_get_lockless(find_pte(address));

			raise_page_fault(address, write,
					 cause_of_fault(pte) |
					 (page_of(pte, write) ? X86_PF_PK : 0), fault);
			return false;
		}
		address += part;
		buffer += part;
		size -= part;
	}
	return true;
}

/*
 * Replaces an entry that has fallen behind the EPCM, and returns whether the VMA
 * allows execution. mmap_lock keeps mprotect() away. The entry's own lock cannot
 * be taken, since its holder may be waiting for this CPU to take an interrupt.
 */
static bool refresh_pte(const struct sgx_model_epcm *page, pte_t *ptep, pte_t old,
			unsigned long address)
{
	struct vm_area_struct *vma = vma_lookup(current->mm, address);
	bool executable = vma && (vma->vm_flags & VM_EXEC);
	pteval_t new = restrict_to(page, pte_val(old) & ~(executable ? _PAGE_NX : 0));

	cmpxchg(&ptep->pte, old.pte, new);
	return executable;
}

/*
 * @event is a fault on a present page in the range of the running enclave. It stays
 * one of the page tables, becomes one of the EPCM, or proves to be none at all.
 */
void sgx_model_page_fault(struct sgx_model_event *event)
{
	bool write = event->error_code & X86_PF_WRITE, fetch = event->error_code & X86_PF_INSTR;
	u8 needed = fetch ? SGX_SECINFO_X : write ? SGX_SECINFO_W : SGX_SECINFO_R;
	pte_t *ptep = find_pte(event->address), pte;
	struct sgx_model_epcm *page;

	if (!mmap_read_trylock(current->mm)) {
		sgx_model_raise(event, SGX_MODEL_NO_EVENT);
		return;
	}

	raw_spin_lock(&sgx_model_lock);
	pte = ptep_get_lockless(ptep);
	page = page_of(pte, write);
	event->error_code &= ~(X86_PF_PK | X86_PF_PROT);
	event->error_code |= cause_of_fault(pte);
	if (page && (refresh_pte(page, ptep, pte, event->address) || !fetch)) {
		if (sgx_model_rights(page) & needed)
			sgx_model_raise(event, SGX_MODEL_NO_EVENT);
		else
			event->error_code |= X86_PF_SGX;
	} else if (!page && !fetch && pte_allows(pte, write)) {
		/* Ordinary memory, with a key of the process's own. */
		event->error_code |= X86_PF_SGX;
	}
	raw_spin_unlock(&sgx_model_lock);
	mmap_read_unlock(current->mm);
}

/* Finds the EPC page that ENCLU means by @address. Returns NULL and sets @fault if none. */
struct sgx_model_epcm *sgx_model_walk(unsigned long address, bool write,
				      struct sgx_model_event *fault)
{
	pte_t pte = ptep_get_lockless(find_pte(address));
	struct sgx_model_epcm *page = page_of(pte, write);
	u8 byte;

	lockdep_assert_held(&sgx_model_lock);

	if (address >= TASK_SIZE_MAX) {
		sgx_model_raise(fault, X86_TRAP_GP);
		return NULL;
	}
	if (!pte_allows(pte, write)) {
		raise_page_fault(address, write, cause_of_fault(pte), fault);
		return NULL;
	}
	if (!page || !page->enclave || page->blocked || page->address != (address & PAGE_MASK))
		return sgx_model_deny(address, write, fault);

	/* The reclaimer goes by the accessed bit. */
	if (!pte_young(pte))
		sgx_model_peek(address, &byte);
	return page;
}

/* The same for memory that @owner's code could use. Returns the kernel's address for it. */
void *sgx_model_translate(unsigned long address, const struct sgx_model_enclave *owner, bool write,
			  struct sgx_model_event *fault)
{
	struct sgx_model_epcm *page = sgx_model_walk(address, write, fault);

	if (!page)
		return NULL;
	if (page->enclave != owner ||
	    !(sgx_model_rights(page) & (write ? SGX_SECINFO_W : SGX_SECINFO_R)))
		return sgx_model_deny(address, write, fault);

	return sgx_model_contents(page) + offset_in_page(address);
}

/* The same for an operand of the running enclave, which is no longer than its alignment. */
void *sgx_model_operand(unsigned long address, size_t alignment, bool write,
			struct sgx_model_event *fault)
{
	if (IS_ALIGNED(address, alignment) && sgx_model_in_range(address))
		return sgx_model_translate(address, sgx_model_current(), write, fault);

	sgx_model_raise(fault, X86_TRAP_GP);
	return NULL;
}
