/* SPDX-License-Identifier: GPL-2.0 */
/* What the library needs of SGX's data structures (Intel SDM, volume 3D). */
#ifndef ENCLAVE_ARCH_H
#define ENCLAVE_ARCH_H

#include "enclave.h"

#define EENTER		2
#define ERESUME		3
#define EEXIT		4

#define SECINFO_R	0x1
#define SECINFO_W	0x2
#define SECINFO_X	0x4
#define SECINFO_TCS	0x100
#define SECINFO_REG	0x200

#define ATTRIBUTE_DEBUG	0x2
#define ATTRIBUTE_64BIT	0x4
#define ATTRIBUTE_AEX_NOTIFY 0x400
#define TCS_AEX_NOTIFY	0x2
#define XFRM_X87_SSE	0x3

#define KEY_SIZE	384

struct secs {
	uint64_t size;
	uint64_t base;
	uint32_t ssa_frame_pages;
	uint32_t miscselect;
	uint8_t reserved[24];
	uint64_t attributes;
	uint64_t xfrm;
	uint8_t rest[ENCLAVE_PAGE - 64];
};

struct tcs {
	uint64_t state;
	uint64_t flags;
	uint64_t ssa_offset;
	uint32_t cssa;
	uint32_t nssa;
	uint64_t entry_offset;
	uint64_t aep;
	uint64_t fs_offset;
	uint64_t gs_offset;
	uint32_t fs_limit;
	uint32_t gs_limit;
};

#pragma pack(push, 1)
struct sigstruct {
	struct {
		uint32_t magic[4];
		uint32_t vendor;
		uint32_t date;
		uint32_t magic2[4];
		uint8_t reserved[88];
	} header;
	uint8_t modulus[KEY_SIZE];
	uint32_t exponent;
	uint8_t signature[KEY_SIZE];
	struct {
		uint32_t miscselect;
		uint32_t miscselect_mask;
		uint8_t reserved[20];
		uint64_t attributes;
		uint64_t xfrm;
		uint64_t attributes_mask;
		uint64_t xfrm_mask;
		uint8_t measurement[32];
		uint8_t reserved2[32];
		uint16_t product;
		uint16_t version;
	} body;
	uint8_t reserved[12];
	uint8_t q1[KEY_SIZE];
	uint8_t q2[KEY_SIZE];
};

#pragma pack(pop)

_Static_assert(sizeof(struct sigstruct) == ENCLAVE_SIGSTRUCT_SIZE, "SIGSTRUCT");

static inline uint64_t enclave_attributes(const struct enclave *enclave)
{
	return ATTRIBUTE_64BIT | (enclave->options.production ? 0 : ATTRIBUTE_DEBUG) |
	       (enclave->options.aex_notify ? ATTRIBUTE_AEX_NOTIFY : 0);
}

extern const char enclave_key_pem[];

/* Prints the message with errno's, which it keeps, and returns -1. */
[[gnu::format(printf, 1, 2)]]
int enclave_fail(const char *format, ...);

#endif
