// SPDX-License-Identifier: GPL-2.0
/*
 * The leaves that evict and reload EPC pages. EBLOCK keeps threads that enter
 * from a page, ETRACK starts a new epoch, and EWB refuses until the threads of
 * the old one have left. So a TCS or an SSA frame in use stays where it is.
 */

#include <linux/random.h>
#include <linux/siphash.h>
#include <linux/unaligned.h>

#include "model.h"

static siphash_aligned_key_t mac_key __ro_after_init;
static u64 last_version;

void __init sgx_model_paging_init(void)
{
	get_random_bytes(&mac_key, sizeof(mac_key));
}

int sgx_model_epa(void *address)
{
	struct sgx_model_epcm *page = sgx_model_unused_page(address);

	if (!page)
		return ENCLS_PF;

	clear_page(address);
	sgx_model_adopt(page, NULL, 0, SGX_SECINFO_VA);
	return 0;
}

int sgx_model_eblock(void *address)
{
	struct sgx_model_epcm *page = sgx_model_epcm(address);

	if (!page)
		return ENCLS_PF;
	if (!page->valid)
		return SGX_PG_INVLD;
	if (!page->enclave)
		return page->type == SGX_PAGE_TYPE_SECS ? SGX_PG_IS_SECS : SGX_NOTBLOCKABLE;
	if (page->blocked)
		return SGX_BLKSTATE;

	page->blocked = true;
	page->blocked_epoch = page->enclave->epoch;
	return 0;
}

/* True once @epoch is over and every thread that entered in it has left. */
bool sgx_model_drained(const struct sgx_model_enclave *enclave, u64 epoch)
{
	if (enclave->epoch - epoch == 1)
		return !atomic_read_acquire(&enclave->threads[epoch % 2]);

	return enclave->epoch != epoch;
}

int sgx_model_etrack(void *secs)
{
	struct sgx_model_enclave *enclave = sgx_model_enclave(secs);

	if (!enclave)
		return ENCLS_PF;
	if (!sgx_model_drained(enclave, enclave->epoch - 1))
		return SGX_PREV_TRK_INCMPL;

	enclave->epoch++;
	return 0;
}

static bool is_version_slot(const u64 *slot)
{
	const struct sgx_model_epcm *page = sgx_model_epcm(slot);

	return page && page->type == SGX_PAGE_TYPE_VA &&
	       IS_ALIGNED((unsigned long)slot, sizeof(*slot));
}

/* Binds an evicted page to its place, its rights, its enclave and its version. */
static u64 page_mac(const struct sgx_pageinfo *info, const struct sgx_model_enclave *enclave,
		    u64 version)
{
	const struct sgx_pcmd *pcmd = (void *)info->metadata;
	const u64 fields[] = {
		siphash((void *)info->contents, PAGE_SIZE, &mac_key),
		info->addr,
		pcmd->secinfo.flags,
		enclave ? enclave->id : 0,
		version,
	};

	return siphash(fields, sizeof(fields), &mac_key);
}

static int check_evictable(const struct sgx_model_epcm *page)
{
	if (!page->enclave)
		return page->secs.resident_pages ? SGX_CHILD_PRESENT : 0;
	if (!page->blocked)
		return SGX_PAGE_NOT_BLOCKED;

	return sgx_model_drained(page->enclave, page->blocked_epoch) ? 0 : SGX_NOT_TRACKED;
}

int sgx_model_ewb(struct sgx_pageinfo *info, void *address, u64 *slot)
{
	struct sgx_model_epcm *page = sgx_model_epcm(address);
	struct sgx_pcmd *pcmd = (void *)info->metadata;
	void *contents = (void *)info->contents;
	int err;

	if (!page || !page->valid || !is_version_slot(slot))
		return ENCLS_PF;
	if (!PAGE_ALIGNED(address) || info->addr || info->secs || page == sgx_model_epcm(slot))
		return ENCLS_GP;

	err = check_evictable(page);
	if (err)
		return err;

	if (page->type == SGX_PAGE_TYPE_SECS)
		memcpy_and_pad(contents, PAGE_SIZE, &page->secs, sizeof(page->secs), 0);
	else
		copy_page(contents, address);

	info->addr = page->address;
	memset(pcmd, 0, sizeof(*pcmd));
	pcmd->secinfo.flags = sgx_model_secinfo_flags(page);
	pcmd->enclave_id = page->enclave ? page->enclave->id : page->secs.id;
	put_unaligned_le64(page_mac(info, page->enclave, ++last_version), pcmd->mac);

	/* An occupied slot is reported, but overwritten all the same. */
	err = *slot ? SGX_VA_SLOT_OCCUPIED : 0;
	*slot = last_version;
	sgx_model_release(page);
	sgx_model_count(SGX_MODEL_EWB);
	return err;
}

int sgx_model_eldu(const struct sgx_pageinfo *info, void *address, u64 *slot)
{
	struct sgx_model_enclave *enclave = sgx_model_enclave((void *)info->secs);
	struct sgx_model_epcm *page = sgx_model_unused_page(address);
	const struct sgx_pcmd *pcmd = (void *)info->metadata;
	void *contents = (void *)info->contents;

	if (!page || !is_version_slot(slot) || (info->secs && !enclave))
		return ENCLS_PF;
	if (get_unaligned_le64(pcmd->mac) != page_mac(info, enclave, *slot))
		return SGX_MAC_COMPARE_FAIL;

	sgx_model_adopt(page, enclave, info->addr, pcmd->secinfo.flags);
	if (page->type == SGX_PAGE_TYPE_SECS)
		memcpy(&page->secs, contents, sizeof(page->secs));
	else
		copy_page(address, contents);

	*slot = 0;
	sgx_model_count(SGX_MODEL_ELDU);
	return 0;
}
