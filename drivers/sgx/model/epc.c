// SPDX-License-Identifier: GPL-2.0
/* The EPC, which is reserved RAM, and its map, the EPCM. */

#include <linux/bitfield.h>
#include <linux/vmalloc.h>

#include "model.h"

DEFINE_RAW_SPINLOCK(sgx_model_lock);
phys_addr_t sgx_model_epc_base __ro_after_init;
unsigned long sgx_model_epc_size __ro_after_init;

static struct sgx_model_epcm *epcm __ro_after_init;

int __init sgx_model_epc_init(unsigned long size)
{
	epcm = vcalloc(PHYS_PFN(size), sizeof(*epcm));
	if (!epcm)
		return -ENOMEM;

	sgx_model_epc_size = size;
	return 0;
}

/* The lookups return NULL for what is outside the EPC. */
struct sgx_model_epcm *sgx_model_pfn_epcm(unsigned long pfn)
{
	unsigned long index = pfn - PHYS_PFN(sgx_model_epc_base);

	return index < PHYS_PFN(sgx_model_epc_size) ? &epcm[index] : NULL;
}

/* The driver reaches the EPC through the direct map, as the model does. */
struct sgx_model_epcm *sgx_model_epcm(const void *address)
{
	return sgx_model_pfn_epcm(PHYS_PFN((unsigned long)address - PAGE_OFFSET));
}

struct sgx_model_epcm *sgx_model_unused_page(const void *address)
{
	struct sgx_model_epcm *page = sgx_model_epcm(address);

	return page && PAGE_ALIGNED(address) && !page->valid ? page : NULL;
}

struct sgx_model_enclave *sgx_model_enclave(const void *secs)
{
	struct sgx_model_epcm *page = sgx_model_epcm(secs);

	if (!page || !PAGE_ALIGNED(secs) || !page->valid || page->type != SGX_PAGE_TYPE_SECS)
		return NULL;

	return &page->secs;
}

void *sgx_model_contents(const struct sgx_model_epcm *page)
{
	return __va(sgx_model_epc_base + PFN_PHYS(page - epcm));
}

/* Puts @page to use. @enclave is NULL for a SECS or a version array. */
void sgx_model_adopt(struct sgx_model_epcm *page, struct sgx_model_enclave *enclave,
		     unsigned long address, u64 secinfo_flags)
{
	lockdep_assert_held(&sgx_model_lock);

	page->valid = true;
	page->type = FIELD_GET(SGX_SECINFO_PAGE_TYPE_MASK, secinfo_flags);
	page->permissions = secinfo_flags & SGX_SECINFO_PERMISSION_MASK;
	page->state = secinfo_flags & SGX_SECINFO_STATE_MASK;
	page->address = address;
	page->enclave = enclave;
	if (enclave)
		enclave->resident_pages++;
}

u64 sgx_model_secinfo_flags(const struct sgx_model_epcm *page)
{
	return FIELD_PREP(SGX_SECINFO_PAGE_TYPE_MASK, page->type) | page->state | page->permissions;
}

void sgx_model_release(struct sgx_model_epcm *page)
{
	lockdep_assert_held(&sgx_model_lock);

	if (page->enclave)
		page->enclave->resident_pages--;
	memset(page, 0, sizeof(*page));
	clear_page(sgx_model_contents(page));
}
