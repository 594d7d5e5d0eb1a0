// SPDX-License-Identifier: GPL-2.0
/* What the model has done since boot, in debugfs: one number a file. */

#include <linux/debugfs.h>

#include "model.h"

static const char * const names[SGX_MODEL_NR_COUNTERS] __initconst = {
	[SGX_MODEL_EENTER]		= "eenter",
	[SGX_MODEL_EEXIT]		= "eexit",
	[SGX_MODEL_ERESUME]		= "eresume",
	[SGX_MODEL_AEX]			= "aex",
	[SGX_MODEL_AEX_BREAKPOINT]	= "aex_breakpoint",
	[SGX_MODEL_EDBGRD]		= "edbgrd",
	[SGX_MODEL_EDBGWR]		= "edbgwr",
	[SGX_MODEL_EWB]			= "ewb",
	[SGX_MODEL_ELDU]		= "eldu",
};

static DEFINE_PER_CPU(u64, counts[SGX_MODEL_NR_COUNTERS]);

void sgx_model_count(enum sgx_model_counter counter)
{
	this_cpu_inc(counts[counter]);
}

static int sum_counter(void *counter, u64 *sum)
{
	int cpu;

	*sum = 0;
	for_each_possible_cpu(cpu)
		*sum += READ_ONCE(per_cpu(counts[(unsigned long)counter], cpu));
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(counter_fops, sum_counter, NULL, "%llu\n");

void __init sgx_model_counters_init(void)
{
	struct dentry *dir = debugfs_create_dir("sgx_model", NULL);

	for (unsigned long i = 0; i < SGX_MODEL_NR_COUNTERS; i++)
		debugfs_create_file_unsafe(names[i], 0400, dir, (void *)i, &counter_fops);
	debugfs_create_ulong("epc_bytes", 0400, dir, &sgx_model_epc_size);
}
