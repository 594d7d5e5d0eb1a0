/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A host and an enclave with the proxies, tables and numbers that Intel's SDK generates, or with
 * OPEN_ENCLAVE those of Open Enclave.
 */
#ifndef CALLS_H
#define CALLS_H

enum { ECALL_IDLE, ECALL_SEAL, ECALL_CRASH };
enum { OCALL_NOTE, OCALL_NAP };

/* In the host's memory. Open Enclave finds a call's number at the start of its arguments. */
struct arguments {
	unsigned long function;
};

#ifdef OPEN_ENCLAVE
#define CODE(kind, function)	((long)(kind) << 48 | (long)(function) << 32)
#define ECALL(number)		((void)(number), CODE(1, 2))
#define ECALL_RETURN		CODE(2, 2)
#define OCALL(number)		((void)(number), CODE(3, 0x8000))
#define OCALL_RETURN		CODE(4, 0x8000)
#define ECALL_EXCEPTION		CODE(1, 3)

#define CALL_ENCLAVE		oe_call_enclave_function
#define CALL_HOST		oe_call_host_function
#define CREATE_ENCLAVE		oe_create_enclave
#define ECALL_BRIDGE(name)	ecall_##name
#define OCALL_BRIDGE(name)	ocall_##name
#else
#define ECALL(number)		(number)
#define ECALL_RETURN		(-1)
#define OCALL(number)		(number)
#define OCALL_RETURN		(-2)
#define ECALL_EXCEPTION		(-3)

#define CALL_ENCLAVE		sgx_ecall
#define CALL_HOST		sgx_ocall
#define CREATE_ENCLAVE		sgx_create_enclave
#define ECALL_BRIDGE(name)	sgx_##name
#define OCALL_BRIDGE(name)	Vault_##name
#endif

#endif
