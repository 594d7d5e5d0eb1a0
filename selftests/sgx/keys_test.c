// SPDX-License-Identifier: GPL-2.0
/* EREPORT and EGETKEY. OpenSSL checks the reports. */
#include "../lwfp/lib/harness.h"
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "probed.h"

#define KEY_SIZE	16
#define INPUT		(data)
#define MESSAGE		(data + 512)
#define OUTPUT		(data + 1024)

struct key {
	__u8 bytes[KEY_SIZE];
};

static __u8 request_bytes[512];

static __u8 *new_request(__u16 name, __u16 policy)
{
	memset(request_bytes, 0, sizeof(request_bytes));
	memcpy(request_bytes, &name, sizeof(name));
	memcpy(request_bytes + REQUEST_POLICY, &policy, sizeof(policy));
	return request_bytes;
}

static long ask_for_key(void)
{
	must(debug_write(INPUT, request_bytes, sizeof(request_bytes)));
	return run_leaf(LEAF_EGETKEY, INPUT, OUTPUT, NULL);
}

static struct key get_key(void)
{
	struct key key;

	must(!ask_for_key() && debug_read(OUTPUT, &key, sizeof(key)));
	return key;
}

/* With no @target, it is for nobody. */
static void make_report(__u8 *report, const __u8 *target)
{
	__u8 info[512] = {};

	if (target) {
		memcpy(info, target + REPORT_MRENCLAVE, 32);
		memcpy(info + TARGET_ATTRIBUTES, target + REPORT_ATTRIBUTES, 16);
		memcpy(info + TARGET_MISCSELECT, target + REPORT_MISCSELECT, 4);
	}
	must(debug_write(INPUT, info, sizeof(info)) && debug_write(MESSAGE, "hello", 6));
	run_leaf(LEAF_EREPORT, INPUT, MESSAGE, OUTPUT);
	must(debug_read(OUTPUT, report, REPORT_SIZE));
}

static bool verifies(const __u8 *report)
{
	__u8 mac[KEY_SIZE];
	struct key key;

	memcpy(new_request(KEY_REPORT, 0) + REQUEST_KEY_ID, report + REPORT_KEY_ID, 32);
	key = get_key();
	must(EVP_Q_mac(NULL, "CMAC", NULL, "AES-128-CBC", NULL, &key, KEY_SIZE, report,
		       REPORT_KEY_ID, mac, sizeof(mac), NULL));
	return !memcmp(mac, report + REPORT_MAC, sizeof(mac));
}

TEST(a_report_describes_its_enclave)
{
	__u8 report[REPORT_SIZE], signer[SHA256_DIGEST_LENGTH];

	load_probed(OPTIONS(.miscselect = MISCSELECT_EXINFO));
	make_report(report, NULL);
	SHA256(enclave.sigstruct + SIGSTRUCT_MODULUS, 384, signer);
	EXPECT_EQ(MISCSELECT_EXINFO, report[REPORT_MISCSELECT]);
	/* INIT, DEBUG and MODE64BIT */
	EXPECT_EQ(7, report[REPORT_ATTRIBUTES]);
	EXPECT_EQ(3, report[REPORT_XFRM]);
	EXPECT_EQ(0, memcmp(report + REPORT_MRENCLAVE, enclave.sigstruct + SIGSTRUCT_MRENCLAVE,
			    32));
	EXPECT_EQ(0, memcmp(report + REPORT_MRSIGNER, signer, sizeof(signer)));
	EXPECT_STREQ("hello", (char *)report + REPORT_DATA);
}

TEST(only_its_target_can_verify_a_report)
{
	__u8 first[REPORT_SIZE], for_first[REPORT_SIZE], second[REPORT_SIZE];

	load_probed(OPTIONS());
	make_report(first, NULL);
	EXPECT_FALSE(verifies(first));
	make_report(for_first, first);
	EXPECT_TRUE(verifies(for_first));

	load_probed(OPTIONS(.threads = 2));
	EXPECT_FALSE(verifies(for_first));
	make_report(second, NULL);
	make_report(second, second);
	EXPECT_TRUE(verifies(second));
	second[REPORT_DATA] ^= 1;
	EXPECT_FALSE(verifies(second));
}

TEST(a_seal_key_follows_its_policy)
{
	struct key by_signer[2], by_enclave[2], other_id;

	for (int i = 0; i < 2; i++) {
		load_probed(OPTIONS(.threads = 1 + i));
		new_request(KEY_SEAL, POLICY_MRSIGNER);
		by_signer[i] = get_key();
		new_request(KEY_SEAL, POLICY_MRENCLAVE);
		by_enclave[i] = get_key();
	}
	new_request(KEY_SEAL, POLICY_MRSIGNER)[REQUEST_KEY_ID] = 1;
	other_id = get_key();

	EXPECT_EQ(0, memcmp(by_signer, by_signer + 1, KEY_SIZE));
	EXPECT_NE(0, memcmp(by_enclave, by_enclave + 1, KEY_SIZE));
	EXPECT_NE(0, memcmp(by_signer, &other_id, KEY_SIZE));
}

TEST(bad_requests_and_operands)
{
	static _Alignas(512) __u8 outside[512];

	load_probed(OPTIONS());
	new_request(KEY_SEAL + 1, 0);
	EXPECT_EQ(ERROR_INVALID_KEYNAME, ask_for_key());
	new_request(KEY_PROVISION, 0);
	EXPECT_EQ(ERROR_INVALID_ATTRIBUTE, ask_for_key());
	new_request(KEY_SEAL, 0)[REQUEST_ISVSVN] = 1;
	EXPECT_EQ(ERROR_INVALID_ISVSVN, ask_for_key());
	memset(new_request(KEY_SEAL, 0) + REQUEST_CPUSVN, 0xff, 16);
	EXPECT_EQ(ERROR_INVALID_CPUSVN, ask_for_key());

	poke(INPUT + 504, 1);
	EXPECT_EQ(VECTOR_GP, try_leaf(LEAF_EGETKEY, INPUT, OUTPUT, NULL));
	EXPECT_EQ(VECTOR_GP, try_leaf(LEAF_EREPORT, INPUT + 128, MESSAGE, OUTPUT));
	EXPECT_EQ(VECTOR_GP, try_leaf(LEAF_EREPORT, INPUT, MESSAGE + 64, OUTPUT));
	EXPECT_EQ(VECTOR_GP, try_leaf(LEAF_EREPORT, INPUT, MESSAGE, outside));
	EXPECT_EQ(VECTOR_PF, try_leaf(LEAF_EREPORT, INPUT, MESSAGE, tcs));
	EXPECT_EQ(PF_ERROR_SGX | 7, thread.run.exception_error_code);
}

TEST_HARNESS_MAIN
