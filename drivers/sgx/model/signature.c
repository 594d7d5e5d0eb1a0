// SPDX-License-Identifier: GPL-2.0
/*
 * EINIT's check of a SIGSTRUCT: RSA-3072 with exponent 3, PKCS #1 v1.5 and
 * SHA-256. The signer supplies the quotients of both reductions, Q1 and Q2, so
 * this multiplies and never divides. Numbers are little-endian.
 */

#include <linux/string.h>
#include <linux/unaligned.h>

#include "model.h"

#define LIMBS	(SGX_MODULUS_SIZE / sizeof(u32))

/* The DER that precedes a SHA-256 digest in a signature (RFC 8017, 9.2). */
static const u8 digest_info[] = {
	0x30, 0x31, 0x30, 0x0d, 0x06, 0x09, 0x60, 0x86, 0x48, 0x01,
	0x65, 0x03, 0x04, 0x02, 0x01, 0x05, 0x00, 0x04, 0x20,
};

static u64 limb(const u8 *number, size_t i)
{
	return get_unaligned_le32(number + i * sizeof(u32));
}

/* @result = @a * @b - @quotient * @modulus. False if negative or too long. */
static bool reduce(u8 *result, const u8 *a, const u8 *b, const u8 *quotient, const u8 *modulus)
{
	__int128 carry = 0;

	for (size_t column = 0; column < 2 * LIMBS; column++) {
		for (size_t i = 0; i < LIMBS; i++) {
			size_t j = column - i;

			if (j >= LIMBS)
				continue;
			carry += limb(a, i) * limb(b, j);
			carry -= limb(quotient, i) * limb(modulus, j);
		}

		if (column < LIMBS)
			put_unaligned_le32(carry, result + column * sizeof(u32));
		else if ((u32)carry)
			return false;
		carry >>= 32;
	}

	return !carry;
}

/* Compares the next, more significant, bytes of *@number with big-endian @field. */
static bool take(const u8 **number, const u8 *field, size_t size)
{
	while (size--)
		if (*(*number)++ != field[size])
			return false;

	return true;
}

static bool encodes(const u8 *message, const u8 *digest)
{
	const u8 *top = message + SGX_MODULUS_SIZE - 2;

	return take(&message, digest, SHA256_DIGEST_SIZE) &&
	       take(&message, digest_info, sizeof(digest_info)) &&
	       !message[0] && !memchr_inv(message + 1, 0xff, top - message - 1) &&
	       top[0] == 1 && top[1] == 0;
}

static bool well_formed(const struct sgx_sigstruct *sigstruct)
{
	const struct sgx_sigstruct_header *header = &sigstruct->header;
	const struct sgx_sigstruct_body *body = &sigstruct->body;

	return header->header1[0] == 0xe100000006 && header->header1[1] == 0x10000 &&
	       header->header2[0] == 0x6000000101 && header->header2[1] == 0x100000060 &&
	       (header->vendor == 0 || header->vendor == 0x8086) &&
	       sigstruct->exponent == 3 &&
	       !memchr_inv(header->reserved1, 0, sizeof(header->reserved1)) &&
	       !memchr_inv(body->reserved2, 0, sizeof(body->reserved2)) &&
	       !memchr_inv(body->reserved3, 0, sizeof(body->reserved3)) &&
	       !memchr_inv(sigstruct->reserved4, 0, sizeof(sigstruct->reserved4));
}

int sgx_model_check_sigstruct(const struct sgx_sigstruct *sigstruct)
{
	u8 square[SGX_MODULUS_SIZE], cube[SGX_MODULUS_SIZE], digest[SHA256_DIGEST_SIZE];
	const u8 *signature = sigstruct->signature;
	struct sha256_ctx state;

	if (!well_formed(sigstruct))
		return SGX_INVALID_SIG_STRUCT;

	sha256_init(&state);
	sha256_update(&state, (const u8 *)&sigstruct->header, sizeof(sigstruct->header));
	sha256_update(&state, (const u8 *)&sigstruct->body, sizeof(sigstruct->body));
	sha256_final(&state, digest);

	if (!reduce(square, signature, signature, sigstruct->q1, sigstruct->modulus) ||
	    !reduce(cube, square, signature, sigstruct->q2, sigstruct->modulus) ||
	    !encodes(cube, digest))
		return SGX_INVALID_SIGNATURE;

	return 0;
}
