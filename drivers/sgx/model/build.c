// SPDX-License-Identifier: GPL-2.0
/* The leaves that build, measure, launch and take apart an enclave. */

#include <linux/log2.h>
#include <linux/string.h>

#include "model.h"

#define MIN_ENCLAVE_SIZE	(2 * PAGE_SIZE)
#define EEXTEND_SIZE		256

/* What ECREATE, EADD and EEXTEND each add to the measurement. */
struct measured_block {
	char tag[8];
	union {
		struct {
			u32 ssa_frame_size;
			u64 size;
		} __packed;
		struct {
			u64 offset;
			u64 secinfo_flags;
		};
		u8 padded[SHA256_BLOCK_SIZE - 8];
	};
};

/* IA32_SGXLEPUBKEYHASH0 to 3 */
static DEFINE_PER_CPU(u8[SHA256_DIGEST_SIZE], launch_key_hash);

static u64 last_enclave_id;

void sgx_model_set_lepubkeyhash(const u64 *hash)
{
	memcpy(this_cpu_ptr(launch_key_hash), hash, SHA256_DIGEST_SIZE);
}

static void measure(struct sgx_model_enclave *enclave, const void *data, size_t size)
{
	sha256_update(&enclave->measurement, data, size);
}

static bool valid_secs(const struct sgx_secs *secs)
{
	const u8 *kss_and_reserved = (const u8 *)secs + offsetof(struct sgx_secs, reserved3);

	if (secs->size < MIN_ENCLAVE_SIZE || !is_power_of_2(secs->size) ||
	    !IS_ALIGNED(secs->base, secs->size) || secs->base >= TASK_SIZE_MAX ||
	    secs->size > TASK_SIZE_MAX)
		return false;

	if (!(secs->attributes & SGX_ATTR_MODE64BIT) ||
	    (secs->attributes & ~SGX_MODEL_ATTRIBUTES) ||
	    (secs->miscselect & ~SGX_MODEL_MISCSELECT) || !sgx_model_valid_xfrm(secs->xfrm))
		return false;

	/* One page holds a frame with any supported XFRM. */
	return secs->ssa_frame_size &&
	       !memchr_inv(secs->reserved1, 0, sizeof(secs->reserved1)) &&
	       !memchr_inv(secs->reserved2, 0, sizeof(secs->reserved2)) &&
	       !memchr_inv(kss_and_reserved, 0, (const u8 *)(secs + 1) - kss_and_reserved);
}

int sgx_model_ecreate(const struct sgx_pageinfo *info, void *address)
{
	struct sgx_model_epcm *page = sgx_model_unused_page(address);
	const struct sgx_secs *secs = (void *)info->contents;
	struct measured_block block = { .tag = "ECREATE", .padded = {} };

	if (!page)
		return ENCLS_PF;
	if (!valid_secs(secs))
		return ENCLS_GP;

	sgx_model_adopt(page, NULL, 0, SGX_SECINFO_SECS);
	page->secs = (struct sgx_model_enclave){
		.id = ++last_enclave_id,
		.base = secs->base,
		.size = secs->size,
		.attributes = secs->attributes,
		.xfrm = secs->xfrm,
		.ssa_frame_size = secs->ssa_frame_size,
		.miscselect = secs->miscselect,
	};

	block.ssa_frame_size = secs->ssa_frame_size;
	block.size = secs->size;
	sha256_init(&page->secs.measurement);
	measure(&page->secs, &block, sizeof(block));
	return 0;
}

static bool prepare_tcs(struct sgx_tcs *tcs)
{
	tcs->state = 0;
	tcs->flags &= ~SGX_TCS_DBGOPTIN;
	tcs->ssa_index = 0;
	tcs->exit_addr = 0;

	return !(tcs->flags & ~SGX_TCS_AEXNOTIFY) &&
	       !memchr_inv(tcs->reserved, 0, sizeof(tcs->reserved));
}

int sgx_model_eadd(const struct sgx_pageinfo *info, void *address)
{
	struct sgx_model_enclave *enclave = sgx_model_enclave((void *)info->secs);
	struct sgx_model_epcm *page = sgx_model_unused_page(address);
	struct measured_block block = { .tag = "EADD", .padded = {} };
	const struct sgx_secinfo *secinfo = (void *)info->metadata;
	u64 flags = secinfo->flags;

	if (!page || !enclave)
		return ENCLS_PF;
	if ((enclave->attributes & SGX_ATTR_INIT) || (flags & SGX_SECINFO_RESERVED_MASK) ||
	    !PAGE_ALIGNED(info->addr) || !sgx_model_contains(enclave, info->addr))
		return ENCLS_GP;

	copy_page(address, (void *)info->contents);

	switch (flags & SGX_SECINFO_PAGE_TYPE_MASK) {
	case SGX_SECINFO_REG:
		if ((flags & SGX_SECINFO_W) && !(flags & SGX_SECINFO_R))
			return ENCLS_GP;
		break;
	case SGX_SECINFO_TCS:
		if (!prepare_tcs(address))
			return ENCLS_GP;
		flags = SGX_SECINFO_TCS;
		break;
	default:
		return ENCLS_GP;
	}

	sgx_model_adopt(page, enclave, info->addr, flags);
	block.offset = info->addr - enclave->base;
	block.secinfo_flags = flags;
	measure(enclave, &block, sizeof(block));
	return 0;
}

int sgx_model_eextend(void *secs, void *chunk)
{
	struct measured_block block = { .tag = "EEXTEND", .padded = {} };
	struct sgx_model_epcm *page = sgx_model_epcm(chunk);

	if (!IS_ALIGNED((unsigned long)chunk, EEXTEND_SIZE))
		return ENCLS_GP;
	if (!page || !page->enclave)
		return ENCLS_PF;
	if (page->enclave != sgx_model_enclave(secs) || (page->enclave->attributes & SGX_ATTR_INIT))
		return ENCLS_GP;

	block.offset = page->address - page->enclave->base + offset_in_page(chunk);
	measure(page->enclave, &block, sizeof(block));
	measure(page->enclave, chunk, EEXTEND_SIZE);
	return 0;
}

static bool has_measurement(const struct sgx_model_enclave *enclave, const u8 *expected)
{
	/* A copy, because a failed EINIT can be tried again. */
	struct sha256_ctx state = enclave->measurement;
	u8 digest[SHA256_DIGEST_SIZE];

	sha256_final(&state, digest);
	return !memcmp(digest, expected, sizeof(digest));
}

static bool has_attributes(const struct sgx_model_enclave *enclave,
			   const struct sgx_sigstruct_body *body)
{
	return !((enclave->attributes ^ body->attributes) & body->attributes_mask) &&
	       !((enclave->xfrm ^ body->xfrm) & body->xfrm_mask) &&
	       !((enclave->miscselect ^ body->miscselect) & body->misc_mask);
}

/* There is no launch token: Linux makes each signer the launch authority. */
int sgx_model_einit(const struct sgx_sigstruct *sigstruct, void *secs)
{
	struct sgx_model_enclave *enclave = sgx_model_enclave(secs);
	u8 signer[SHA256_DIGEST_SIZE];
	int err;

	if (!enclave)
		return ENCLS_PF;
	if (enclave->attributes & SGX_ATTR_INIT)
		return ENCLS_GP;

	err = sgx_model_check_sigstruct(sigstruct);
	if (err)
		return err;
	if (!has_measurement(enclave, sigstruct->body.mrenclave))
		return SGX_INVALID_MEASUREMENT;
	if (!has_attributes(enclave, &sigstruct->body))
		return SGX_INVALID_ATTRIBUTE;

	sha256(sigstruct->modulus, SGX_MODULUS_SIZE, signer);
	if (memcmp(signer, this_cpu_ptr(launch_key_hash), sizeof(signer)))
		return SGX_INVALID_EINITTOKEN;

	memcpy(enclave->mrenclave, sigstruct->body.mrenclave, sizeof(enclave->mrenclave));
	memcpy(enclave->mrsigner, signer, sizeof(signer));
	enclave->product = sigstruct->body.isvprodid;
	enclave->version = sigstruct->body.isvsvn;
	enclave->attributes |= SGX_ATTR_INIT;
	return 0;
}

int sgx_model_eremove(void *address)
{
	struct sgx_model_epcm *page = sgx_model_epcm(address);

	if (!PAGE_ALIGNED(address))
		return ENCLS_GP;
	if (!page)
		return ENCLS_PF;
	if (!page->valid)
		return 0;
	if (page->secs.resident_pages)
		return SGX_CHILD_PRESENT;
	/* No thread can reach a trimmed page once the enclave has accepted that. */
	if (page->enclave && !(page->type == SGX_PAGE_TYPE_TRIM && sgx_model_is_settled(page)) &&
	    (atomic_read_acquire(&page->enclave->threads[0]) ||
	     atomic_read_acquire(&page->enclave->threads[1])))
		return SGX_ENCLAVE_ACT;

	sgx_model_release(page);
	return 0;
}
