/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The model cannot trap CPUID in user mode, where a program asks for SGX2 and the
 * size of the EPC. Included first, this answers for it. On hardware it does nothing.
 */
#if !defined(SGX_CPUID_SHIM_H) && !defined(__ASSEMBLER__)
#define SGX_CPUID_SHIM_H

#include <cpuid.h>
#include <stdio.h>

#define SGX_LEAF		0x12
#define SGX_FIRST_EPC_SUBLEAF	2

/* Returns -1 where the model is not running. */
static inline long model_value(const char *name)
{
	long value = -1;
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/kernel/debug/sgx_model/%s", name);
	file = fopen(path, "r");
	if (!file)
		return -1;
	if (fscanf(file, "%ld", &value) != 1)
		value = -1;
	fclose(file);
	return value;
}

static inline void shimmed_cpuid(unsigned int leaf, unsigned int subleaf, unsigned int *eax,
				 unsigned int *ebx, unsigned int *ecx, unsigned int *edx)
{
	long epc_size = leaf == SGX_LEAF ? model_value("epc_bytes") : -1;

	if (epc_size < 0) {
		__cpuid_count(leaf, subleaf, *eax, *ebx, *ecx, *edx);
		return;
	}

	/* SGX1 and SGX2, and one section of EPC. */
	*eax = subleaf == 0 ? 3 : subleaf == SGX_FIRST_EPC_SUBLEAF;
	*ebx = 0;
	*ecx = subleaf == SGX_FIRST_EPC_SUBLEAF ? epc_size : 0;
	*edx = subleaf == SGX_FIRST_EPC_SUBLEAF ? epc_size >> 32 : 0;
}

#undef __cpuid_count
#define __cpuid_count(leaf, subleaf, a, b, c, d) \
	shimmed_cpuid(leaf, subleaf, &(a), &(b), &(c), &(d))

#endif
