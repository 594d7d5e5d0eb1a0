// SPDX-License-Identifier: GPL-2.0
/* EDBGRD and EDBGWR: a debug enclave's memory, an aligned word at a time. */

#include "model.h"

/* @tcs_start and @tcs_end bound the part of a TCS that the leaf may touch. */
static int check_access(const u64 *address, size_t tcs_start, size_t tcs_end)
{
	const struct sgx_model_epcm *page = sgx_model_epcm(address);
	size_t offset = offset_in_page(address);

	if (!IS_ALIGNED(offset, sizeof(*address)))
		return ENCLS_GP;
	if (!page || !page->enclave || page->type == SGX_PAGE_TYPE_TRIM)
		return ENCLS_PF;
	if (!sgx_model_is_settled(page))
		return SGX_PAGE_NOT_DEBUGGABLE;
	if (page->type == SGX_PAGE_TYPE_TCS && (offset < tcs_start || offset >= tcs_end))
		return ENCLS_GP;

	return page->enclave->attributes & SGX_ATTR_DEBUG ? 0 : ENCLS_GP;
}

int sgx_model_edbgrd(u64 *address, unsigned long *value)
{
	int err = check_access(address, 0, offsetof(struct sgx_tcs, reserved));

	sgx_model_count(SGX_MODEL_EDBGRD);
	if (!err)
		*value = READ_ONCE(*address);
	return err;
}

int sgx_model_edbgwr(u64 *address, unsigned long value)
{
	int err = check_access(address, offsetof(struct sgx_tcs, flags),
			       offsetofend(struct sgx_tcs, flags));

	sgx_model_count(SGX_MODEL_EDBGWR);
	if (!err)
		WRITE_ONCE(*address, value);
	return err;
}
