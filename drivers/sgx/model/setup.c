// SPDX-License-Identifier: GPL-2.0
/* Turning the model on at boot, and what CPUID then tells the driver. */

#include <linux/cpufeature.h>
#include <linux/init.h>
#include <linux/memblock.h>
#include <linux/sizes.h>
#include <asm/ia32.h>

#include "model.h"

/* The driver's reclaimer wants 64 free pages. */
#define MIN_EPC_SIZE		SZ_1M
#define DEFAULT_EPC_SIZE	SZ_16M

#define CPUID_SGX1		BIT(0)
#define CPUID_SGX2		BIT(1)
#define CPUID_EDECCSSA		BIT(11)
#define CPUID_EPC_PROTECTED	BIT(0)

bool sgx_model_enabled __ro_after_init;

static unsigned long wanted_epc_size __initdata = DEFAULT_EPC_SIZE;

void sgx_model_cpuid(unsigned int subleaf, u32 *eax, u32 *ebx, u32 *ecx, u32 *edx)
{
	*eax = 0;
	*ebx = 0;
	*ecx = 0;
	*edx = 0;

	if (subleaf == 0) {
		*eax = CPUID_SGX1 | CPUID_SGX2 | CPUID_EDECCSSA;
		*ebx = SGX_MODEL_MISCSELECT;
	} else if (subleaf == 1) {
		*eax = SGX_MODEL_ATTRIBUTES;
		*ecx = sgx_model_supported_xfrm();
	} else if (subleaf == SGX_CPUID_EPC && sgx_model_epc_size) {
		*eax = lower_32_bits(sgx_model_epc_base) | SGX_CPUID_EPC_SECTION;
		*ebx = upper_32_bits(sgx_model_epc_base);
		*ecx = lower_32_bits(sgx_model_epc_size) | CPUID_EPC_PROTECTED;
		*edx = upper_32_bits(sgx_model_epc_size);
	}
}

static const char * __init obstacle(void)
{
	/* Not the feature bit, which "nosgx" clears. */
	if (boot_cpu_data.cpuid_level >= 7 && (cpuid_ebx(7) & BIT(X86_FEATURE_SGX % 32)))
		return "this processor has SGX";
	if (!boot_cpu_has(X86_FEATURE_PKU) || !boot_cpu_has(X86_FEATURE_XSAVE))
		return "it needs protection keys and XSAVE";

	/* These are ways into the kernel that the model does not watch. */
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return "this is a Xen PV guest";
	if (IS_ENABLED(CONFIG_X86_FRED) && boot_cpu_has(X86_FEATURE_FRED))
		return "it needs fred=off";
	if (ia32_enabled())
		return "it needs ia32_emulation=off";

	return NULL;
}

/* Early, so that it is known by the time of sgx_model=, in whichever order. */
static int __init parse_epc_size(char *value)
{
	unsigned long size;

	if (!value)
		return -EINVAL;

	size = memparse(value, &value);
	if (*value || size < MIN_EPC_SIZE || !PAGE_ALIGNED(size))
		return -EINVAL;

	wanted_epc_size = size;
	return 0;
}
early_param("sgx_model_epc", parse_epc_size);

/* This runs while memblock still allocates, and before alternatives are patched. */
static int __init parse_sgx_model(char *value)
{
	const char *why_not = obstacle();
	bool on;

	if (kstrtobool(value, &on)) {
		pr_err("sgx_model=%s is neither on nor off\n", value);
		return 1;
	}
	if (!on || sgx_model_enabled)
		return 1;
	if (why_not) {
		pr_err("off, because %s\n", why_not);
		return 1;
	}

	sgx_model_epc_base = memblock_phys_alloc(wanted_epc_size, PAGE_SIZE);
	if (!sgx_model_epc_base) {
		pr_err("off, because there is no room for an EPC of %lu bytes\n", wanted_epc_size);
		return 1;
	}

	setup_force_cpu_cap(X86_FEATURE_SGX);
	setup_force_cpu_cap(X86_FEATURE_SGX1);
	setup_force_cpu_cap(X86_FEATURE_SGX2);
	setup_force_cpu_cap(X86_FEATURE_SGX_LC);
	sgx_model_enabled = true;
	return 1;
}
__setup("sgx_model=", parse_sgx_model);

/* Precedes the driver, which finds no EPC if this fails. */
static int __init sgx_model_init(void)
{
	int err;

	if (!sgx_model_enabled)
		return 0;

	if (!cpu_feature_enabled(X86_FEATURE_OSPKE) || !cpu_feature_enabled(X86_FEATURE_OSXSAVE)) {
		pr_err("off, because protection keys or XSAVE are disabled\n");
		return -ENODEV;
	}

	err = sgx_model_epc_init(wanted_epc_size);
	if (err)
		return err;

	sgx_model_paging_init();
	sgx_model_keys_init();
	sgx_model_counters_init();
	pr_notice("SGX is modelled in software, and protects nothing\n");
	return 0;
}
subsys_initcall(sgx_model_init);
