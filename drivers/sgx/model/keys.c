// SPDX-License-Identifier: GPL-2.0
/*
 * EREPORT and EGETKEY. A key is a hash of what the SDM says that it depends on,
 * and of a secret that is drawn at boot in place of the processor's fuses. So
 * local attestation and sealing work until the next boot. CPUSVN is zero.
 */

#include <crypto/aes-cbc-macs.h>
#include <linux/random.h>
#include <linux/string.h>

#include "model.h"

#define KEY_SIZE		AES_KEYSIZE_128
#define KEY_ID_SIZE		32
#define CPUSVN_SIZE		16
#define REPORT_DATA_SIZE	64
#define REPORT_DATA_ALIGNMENT	128
#define STRUCT_ALIGNMENT	512

#define POLICY_MRENCLAVE	BIT(0)
#define POLICY_MRSIGNER		BIT(1)

enum key_name { EINITTOKEN_KEY, PROVISION_KEY, PROVISION_SEAL_KEY, REPORT_KEY, SEAL_KEY };

struct report {
	struct report_body {
		u8 cpusvn[CPUSVN_SIZE];
		u32 miscselect;
		u8 reserved1[28];
		u64 attributes;
		u64 xfrm;
		u8 mrenclave[SHA256_DIGEST_SIZE];
		u8 reserved2[32];
		u8 mrsigner[SHA256_DIGEST_SIZE];
		u8 reserved3[96];
		u16 product;
		u16 version;
		u8 reserved4[60];
		u8 data[REPORT_DATA_SIZE];
	} body;
	u8 key_id[KEY_ID_SIZE];
	u8 mac[AES_BLOCK_SIZE];
};

static_assert(sizeof(struct report) == 432);

/* The start of TARGETINFO. */
struct target_info {
	u8 mrenclave[SHA256_DIGEST_SIZE];
	u64 attributes;
	u64 xfrm;
	u32 reserved;
	u32 miscselect;
};

/* The start of KEYREQUEST. The rest is reserved, or for KSS. */
struct key_request {
	u16 name;
	u16 policy;
	u16 version;
	u16 reserved;
	u8 cpusvn[CPUSVN_SIZE];
	u64 attributes_mask;
	u64 xfrm_mask;
	u8 key_id[KEY_ID_SIZE];
	u32 miscselect_mask;
} __packed;

/* What a key does not depend on is zero. */
struct key_dependencies {
	u16 name, policy, product, version;
	u32 miscselect, miscselect_mask;
	u64 attributes, xfrm, attributes_mask, xfrm_mask;
	u8 mrenclave[SHA256_DIGEST_SIZE];
	u8 mrsigner[SHA256_DIGEST_SIZE];
	u8 key_id[KEY_ID_SIZE];
};

static u8 fuses[KEY_SIZE] __ro_after_init;
static u8 report_key_id[KEY_ID_SIZE] __ro_after_init;

void __init sgx_model_keys_init(void)
{
	get_random_bytes(fuses, sizeof(fuses));
	get_random_bytes(report_key_id, sizeof(report_key_id));
}

static void derive(const struct key_dependencies *dependencies, u8 *key)
{
	u8 digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx state;

	sha256_init(&state);
	sha256_update(&state, fuses, sizeof(fuses));
	sha256_update(&state, (const u8 *)dependencies, sizeof(*dependencies));
	sha256_final(&state, digest);
	memcpy(key, digest, KEY_SIZE);
}

static void derive_report_key(const struct target_info *target, const u8 *key_id, u8 *key)
{
	struct key_dependencies dependencies = {
		.name = REPORT_KEY,
		.miscselect = target->miscselect,
		.attributes = target->attributes,
		.xfrm = target->xfrm,
	};

	memcpy(dependencies.mrenclave, target->mrenclave, SHA256_DIGEST_SIZE);
	memcpy(dependencies.key_id, key_id, KEY_ID_SIZE);
	derive(&dependencies, key);
}

static noinline_for_stack void cmac(const u8 *key, const u8 *data, size_t size, u8 *mac)
{
	struct aes_cmac_key prepared;

	aes_cmac_preparekey(&prepared, key, KEY_SIZE);
	aes_cmac(&prepared, data, size, mac);
}

bool sgx_model_ereport(struct pt_regs *regs, struct sgx_model_event *fault)
{
	const struct sgx_model_enclave *enclave = sgx_model_current();
	void *target, *data, *output;
	struct report report = {
		.body.miscselect = enclave->miscselect,
		.body.attributes = enclave->attributes,
		.body.xfrm = enclave->xfrm,
		.body.product = enclave->product,
		.body.version = enclave->version,
	};
	u8 key[KEY_SIZE];

	target = sgx_model_operand(regs->bx, STRUCT_ALIGNMENT, false, fault);
	data = target ? sgx_model_operand(regs->cx, REPORT_DATA_ALIGNMENT, false, fault) : NULL;
	output = data ? sgx_model_operand(regs->dx, STRUCT_ALIGNMENT, true, fault) : NULL;
	if (!output)
		return false;

	memcpy(report.body.mrenclave, enclave->mrenclave, SHA256_DIGEST_SIZE);
	memcpy(report.body.mrsigner, enclave->mrsigner, SHA256_DIGEST_SIZE);
	memcpy(report.body.data, data, REPORT_DATA_SIZE);
	memcpy(report.key_id, report_key_id, KEY_ID_SIZE);
	derive_report_key(target, report_key_id, key);
	cmac(key, (const u8 *)&report.body, sizeof(report.body), report.mac);
	memcpy(output, &report, sizeof(report));
	return true;
}

static unsigned int check_request(const struct sgx_model_enclave *enclave,
				  const struct key_request *request)
{
	u64 needed = request->name == EINITTOKEN_KEY ? SGX_ATTR_EINITTOKENKEY :
		     request->name == SEAL_KEY ? 0 : SGX_ATTR_PROVISIONKEY;

	if (request->name > SEAL_KEY)
		return SGX_INVALID_KEYNAME;
	if (needed & ~enclave->attributes)
		return SGX_INVALID_ATTRIBUTE;
	if (memchr_inv(request->cpusvn, 0, CPUSVN_SIZE))
		return SGX_INVALID_CPUSVN;

	return request->version > enclave->version ? SGX_INVALID_ISVSVN : 0;
}

/* Any key but the report key. */
static void derive_requested_key(const struct sgx_model_enclave *enclave,
				 const struct key_request *request, u8 *key)
{
	u16 policy = request->name == SEAL_KEY ? request->policy : POLICY_MRSIGNER;
	struct key_dependencies dependencies = {
		.name = request->name,
		.policy = policy,
		.product = enclave->product,
		.version = request->version,
		.miscselect = enclave->miscselect & request->miscselect_mask,
		.attributes = enclave->attributes &
			      (request->attributes_mask | SGX_ATTR_INIT | SGX_ATTR_DEBUG),
		.xfrm = enclave->xfrm & request->xfrm_mask,
	};

	if (request->name != EINITTOKEN_KEY) {
		dependencies.miscselect_mask = request->miscselect_mask;
		dependencies.attributes_mask = request->attributes_mask;
		dependencies.xfrm_mask = request->xfrm_mask;
	}
	if (request->name == EINITTOKEN_KEY || request->name == SEAL_KEY)
		memcpy(dependencies.key_id, request->key_id, KEY_ID_SIZE);
	if (policy & POLICY_MRENCLAVE)
		memcpy(dependencies.mrenclave, enclave->mrenclave, SHA256_DIGEST_SIZE);
	if (policy & POLICY_MRSIGNER)
		memcpy(dependencies.mrsigner, enclave->mrsigner, SHA256_DIGEST_SIZE);
	derive(&dependencies, key);
}

bool sgx_model_egetkey(struct pt_regs *regs, struct sgx_model_event *fault)
{
	const struct sgx_model_enclave *enclave = sgx_model_current();
	const void *operand = sgx_model_operand(regs->bx, STRUCT_ALIGNMENT, false, fault);
	u8 *key = operand ? sgx_model_operand(regs->cx, KEY_SIZE, true, fault) : NULL;
	struct key_request request;
	unsigned int error = 0;

	if (!key)
		return false;

	memcpy(&request, operand, sizeof(request));
	if (request.reserved || (request.policy & ~(POLICY_MRENCLAVE | POLICY_MRSIGNER)) ||
	    memchr_inv(operand + sizeof(request), 0, STRUCT_ALIGNMENT - sizeof(request))) {
		sgx_model_raise(fault, X86_TRAP_GP);
		return false;
	}

	if (request.name == REPORT_KEY) {
		struct target_info self = {
			.attributes = enclave->attributes,
			.xfrm = enclave->xfrm,
			.miscselect = enclave->miscselect,
		};

		memcpy(self.mrenclave, enclave->mrenclave, SHA256_DIGEST_SIZE);
		derive_report_key(&self, request.key_id, key);
	} else {
		error = check_request(enclave, &request);
		if (!error)
			derive_requested_key(enclave, &request, key);
	}

	sgx_model_return(regs, error);
	return true;
}
