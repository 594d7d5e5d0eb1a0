# SPDX-License-Identifier: GPL-2.0
ccflags-y += -I$(srctree)/arch/x86/kernel/cpu/sgx

obj-$(CONFIG_LWFP_ENCLAVE) += debug.o debug_thread.o
obj-$(CONFIG_X86_SGX_MODEL) += model/
