// SPDX-License-Identifier: GPL-2.0
/* Works out the measurement that the processor will, and signs it. */

#include <err.h>
#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <string.h>

#include "arch.h"

#define EEXTEND_SIZE	256

static bool measure_step(EVP_MD_CTX *hash, const char *leaf, uint64_t first, uint64_t second)
{
	uint64_t block[8] = { 0, first, second };

	memcpy(block, leaf, strlen(leaf));
	return EVP_DigestUpdate(hash, block, sizeof(block));
}

static bool measure_region(EVP_MD_CTX *hash, const char *contents,
			   const struct enclave_region *region)
{
	for (size_t at = region->offset; at < region->offset + region->size; at += EEXTEND_SIZE) {
		if (at % ENCLAVE_PAGE == 0 &&
		    !measure_step(hash, "EADD", at, region->secinfo_flags))
			return false;
		if (region->measured && !(measure_step(hash, "EEXTEND", at, 0) &&
					  EVP_DigestUpdate(hash, contents + at, EEXTEND_SIZE)))
			return false;
	}
	return true;
}

static bool measure(EVP_MD_CTX *hash, const struct enclave *enclave, uint8_t *digest)
{
	/* ECREATE's 64-bit size follows its 32-bit frame size, unaligned. */
	bool ok = EVP_DigestInit(hash, EVP_sha256()) &&
		  measure_step(hash, "ECREATE",
			       enclave->size << 32 | enclave->options.ssa_frame_pages,
			       enclave->size >> 32);

	for (size_t i = 0; ok && i < enclave->nr_regions; i++)
		ok = measure_region(hash, enclave->contents, &enclave->regions[i]);
	return ok && EVP_DigestFinal(hash, digest, NULL);
}

static bool store(uint8_t *field, const BIGNUM *number)
{
	return BN_bn2lebinpad(number, field, KEY_SIZE) == KEY_SIZE;
}

/* Q1 and Q2 are the quotients that arise in cubing the signature modulo N. */
static bool store_numbers(struct sigstruct *sigstruct, EVP_PKEY *key, const uint8_t *signature)
{
	BIGNUM *s = BN_bin2bn(signature, KEY_SIZE, NULL), *n = NULL;
	BIGNUM *product = BN_new(), *quotient = BN_new(), *rest = BN_new();
	BN_CTX *scratch = BN_CTX_new();
	bool ok = s && product && quotient && rest && scratch &&
		  EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_N, &n) &&
		  store(sigstruct->modulus, n) && store(sigstruct->signature, s) &&
		  BN_sqr(product, s, scratch) && BN_div(quotient, rest, product, n, scratch) &&
		  store(sigstruct->q1, quotient) &&
		  BN_mul(product, rest, s, scratch) &&
		  BN_div(quotient, NULL, product, n, scratch) &&
		  store(sigstruct->q2, quotient);

	BN_CTX_free(scratch);
	BN_free(rest);
	BN_free(quotient);
	BN_free(product);
	BN_free(n);
	BN_free(s);
	return ok;
}

static bool sign(EVP_MD_CTX *hash, EVP_PKEY *key, struct sigstruct *sigstruct)
{
	uint8_t signature[KEY_SIZE];
	size_t size = sizeof(signature);

	return EVP_DigestSignInit(hash, NULL, EVP_sha256(), NULL, key) > 0 &&
	       EVP_DigestSignUpdate(hash, &sigstruct->header, sizeof(sigstruct->header)) > 0 &&
	       EVP_DigestSignUpdate(hash, &sigstruct->body, sizeof(sigstruct->body)) > 0 &&
	       EVP_DigestSignFinal(hash, signature, &size) > 0 &&
	       store_numbers(sigstruct, key, signature);
}

int enclave_sign(struct enclave *enclave)
{
	struct sigstruct sigstruct = {
		.header.magic = { 6, 0xe1, 0x10000, 0 },
		.header.magic2 = { 0x101, 0x60, 0x60, 1 },
		.exponent = 3,
		.body.miscselect = enclave->options.miscselect,
		.body.miscselect_mask = UINT32_MAX,
		.body.attributes = enclave_attributes(enclave),
		.body.attributes_mask = ATTRIBUTE_DEBUG | ATTRIBUTE_64BIT,
		.body.xfrm = enclave->options.xfrm,
		.body.xfrm_mask = enclave->options.xfrm,
	};
	BIO *pem = BIO_new_mem_buf(enclave_key_pem, -1);
	EVP_PKEY *key = pem ? PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL) : NULL;
	EVP_MD_CTX *hash = EVP_MD_CTX_new();
	bool ok = key && hash && measure(hash, enclave, sigstruct.body.measurement) &&
		  sign(hash, key, &sigstruct);

	EVP_MD_CTX_free(hash);
	EVP_PKEY_free(key);
	BIO_free(pem);
	if (!ok) {
		warnx("cannot sign the enclave: %s", ERR_error_string(ERR_get_error(), NULL));
		errno = ENOKEY;
		return -1;
	}

	memcpy(enclave->sigstruct, &sigstruct, sizeof(sigstruct));
	return 0;
}
