// SPDX-License-Identifier: GPL-2.0
/*
 * SGX2: the pages of an enclave that is running. The driver adds, restricts or
 * retypes a page, which leaves a mark in its EPCM entry. The enclave clears the
 * mark by describing the page as it now is. Until then a pending or modified
 * page is closed, to the enclave and to a debugger.
 */

#include <linux/bitfield.h>
#include <linux/string.h>

#include "model.h"

#define SECINFO_FLAGS	(SGX_SECINFO_PERMISSION_MASK | SGX_SECINFO_STATE_MASK | \
			 SGX_SECINFO_PAGE_TYPE_MASK)

static bool has_reserved_bits(const struct sgx_secinfo *secinfo)
{
	return (secinfo->flags & ~SECINFO_FLAGS) ||
	       memchr_inv(secinfo->reserved, 0, sizeof(secinfo->reserved));
}

static bool is_write_only(u64 flags)
{
	return (flags & SGX_SECINFO_W) && !(flags & SGX_SECINFO_R);
}

static u8 type_of(u64 flags)
{
	return FIELD_GET(SGX_SECINFO_PAGE_TYPE_MASK, flags);
}

int sgx_model_eaug(const struct sgx_pageinfo *info, void *address)
{
	struct sgx_model_enclave *enclave = sgx_model_enclave((void *)info->secs);
	struct sgx_model_epcm *page = sgx_model_unused_page(address);

	if (!PAGE_ALIGNED(info->addr) || info->contents || info->metadata)
		return ENCLS_GP;
	if (!page || !enclave)
		return ENCLS_PF;
	if (!(enclave->attributes & SGX_ATTR_INIT) || !sgx_model_contains(enclave, info->addr))
		return ENCLS_GP;

	clear_page(address);
	sgx_model_adopt(page, enclave, info->addr,
			SGX_SECINFO_REG | SGX_SECINFO_R | SGX_SECINFO_W | SGX_SECINFO_PENDING);
	return 0;
}

/* A thread that is inside now may still use the page as it was. */
static void mark_changed(struct sgx_model_epcm *page, u8 state)
{
	page->state = state;
	page->needs_tracking = true;
	page->changed_epoch = page->enclave->epoch;
}

int sgx_model_emodpr(const struct sgx_secinfo *secinfo, void *address)
{
	struct sgx_model_epcm *page = sgx_model_epcm(address);

	if (!PAGE_ALIGNED(address) || has_reserved_bits(secinfo) || is_write_only(secinfo->flags))
		return ENCLS_GP;
	if (!page || !page->valid)
		return ENCLS_PF;
	if (!sgx_model_is_settled(page))
		return SGX_PAGE_NOT_MODIFIABLE;
	if (page->type != SGX_PAGE_TYPE_REG)
		return ENCLS_PF;
	if (!(page->enclave->attributes & SGX_ATTR_INIT))
		return ENCLS_GP;

	page->permissions &= secinfo->flags;
	mark_changed(page, SGX_SECINFO_PR);
	return 0;
}

int sgx_model_emodt(const struct sgx_secinfo *secinfo, void *address)
{
	struct sgx_model_epcm *page = sgx_model_epcm(address);
	u8 type = type_of(secinfo->flags);

	if (!PAGE_ALIGNED(address) || has_reserved_bits(secinfo) ||
	    (type != SGX_PAGE_TYPE_TCS && type != SGX_PAGE_TYPE_TRIM))
		return ENCLS_GP;
	if (!page || !page->valid)
		return ENCLS_PF;
	if (page->type != SGX_PAGE_TYPE_REG &&
	    !(page->type == SGX_PAGE_TYPE_TCS && type == SGX_PAGE_TYPE_TRIM))
		return ENCLS_PF;
	if (!sgx_model_is_settled(page))
		return SGX_PAGE_NOT_MODIFIABLE;
	if (!(page->enclave->attributes & SGX_ATTR_INIT))
		return ENCLS_GP;

	page->type = type;
	page->permissions = 0;
	mark_changed(page, SGX_SECINFO_MODIFIED);
	return 0;
}

static bool protection_fault(struct sgx_model_event *fault)
{
	sgx_model_raise(fault, X86_TRAP_GP);
	return false;
}

/* Each of the enclave's three leaves has a SECINFO in RBX and its page in RCX. */
static struct sgx_model_epcm *find_request(struct pt_regs *regs, u64 *flags,
					   struct sgx_model_event *fault)
{
	const void *operand = sgx_model_operand(regs->bx, sizeof(struct sgx_secinfo), false, fault);
	struct sgx_secinfo secinfo;
	struct sgx_model_epcm *page;

	if (!operand)
		return NULL;

	memcpy(&secinfo, operand, sizeof(secinfo));
	*flags = secinfo.flags;
	if (has_reserved_bits(&secinfo) || !PAGE_ALIGNED(regs->cx) ||
	    !sgx_model_in_range(regs->cx)) {
		sgx_model_raise(fault, X86_TRAP_GP);
		return NULL;
	}

	page = sgx_model_walk(regs->cx, false, fault);
	if (page && page->enclave != sgx_model_current())
		return sgx_model_deny(regs->cx, false, fault);
	return page;
}

static bool describes_a_change(u64 flags)
{
	u8 state = flags & SGX_SECINFO_STATE_MASK, type = type_of(flags);

	if (type == SGX_PAGE_TYPE_REG)
		return state && !(state & SGX_SECINFO_MODIFIED);

	return (type == SGX_PAGE_TYPE_TCS || type == SGX_PAGE_TYPE_TRIM) &&
	       state == SGX_SECINFO_MODIFIED;
}

static bool is_fresh_tcs(const struct sgx_tcs *tcs)
{
	return !tcs->state && !(tcs->flags & SGX_TCS_DBGOPTIN) && !tcs->exit_addr &&
	       tcs->ssa_index < tcs->nr_ssa_frames &&
	       !memchr_inv(tcs->reserved, 0, sizeof(tcs->reserved));
}

static void accept(struct sgx_model_epcm *page, struct pt_regs *regs)
{
	page->state = 0;
	page->needs_tracking = false;
	sgx_model_return(regs, 0);
}

bool sgx_model_eaccept(struct pt_regs *regs, struct sgx_model_event *fault)
{
	u64 flags;
	struct sgx_model_epcm *page = find_request(regs, &flags, fault);

	if (!page)
		return false;
	if (!describes_a_change(flags))
		return protection_fault(fault);

	/* PR is the one bit that need not match. */
	if ((flags ^ sgx_model_secinfo_flags(page)) & ~SGX_SECINFO_PR) {
		sgx_model_return(regs, SGX_PAGE_ATTRIBUTES_MISMATCH);
		return true;
	}
	if (page->needs_tracking && !sgx_model_drained(page->enclave, page->changed_epoch)) {
		sgx_model_return(regs, SGX_NOT_TRACKED);
		return true;
	}
	if (page->type == SGX_PAGE_TYPE_TCS && !is_fresh_tcs(sgx_model_contents(page)))
		return protection_fault(fault);
	accept(page, regs);
	return true;
}

bool sgx_model_eacceptcopy(struct pt_regs *regs, struct sgx_model_event *fault)
{
	u64 flags;
	struct sgx_model_epcm *page = find_request(regs, &flags, fault);
	void *source = page ? sgx_model_operand(regs->dx, PAGE_SIZE, false, fault) : NULL;

	if (!source)
		return false;
	if (is_write_only(flags) || type_of(flags) != SGX_PAGE_TYPE_REG)
		return protection_fault(fault);

	if (page->state != SGX_SECINFO_PENDING) {
		sgx_model_return(regs, SGX_PAGE_ATTRIBUTES_MISMATCH);
		return true;
	}

	copy_page(sgx_model_contents(page), source);
	page->permissions = flags & SGX_SECINFO_PERMISSION_MASK;
	accept(page, regs);
	return true;
}

bool sgx_model_emodpe(struct pt_regs *regs, struct sgx_model_event *fault)
{
	u64 flags;
	struct sgx_model_epcm *page = find_request(regs, &flags, fault);

	if (!page)
		return false;
	if (page->type != SGX_PAGE_TYPE_REG || !sgx_model_is_settled(page))
		return sgx_model_deny(regs->cx, false, fault);
	if (is_write_only(page->permissions | flags))
		return protection_fault(fault);

	page->permissions |= flags & SGX_SECINFO_PERMISSION_MASK;
	return true;
}
