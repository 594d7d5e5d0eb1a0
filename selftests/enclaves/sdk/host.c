// SPDX-License-Identifier: GPL-2.0
/* usage: host ENCLAVE IDLES SEALS CRASHES. It makes so many of each ecall. */

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/arch.h"
#include "../foreign.h"
#include "calls.h"

#define NAP_US	20000

typedef long (*bridge_t)(void);

static struct enclave enclave;
static vdso_sgx_enter_enclave_t vdso_enter;
static struct arguments arguments;
static long exit_code;

static VISIBLE long note(void)
{
	return 0;
}

static VISIBLE long nap(void)
{
	return !!usleep(NAP_US);
}

static VISIBLE long OCALL_BRIDGE(note)(void)
{
	return !!note();
}

static VISIBLE long OCALL_BRIDGE(nap)(void)
{
	return !!nap();
}

#ifdef OPEN_ENCLAVE
long (*__vault_ocall_function_table[])(void) = { ocall_note, ocall_nap };
#define OCALL_AT(number)	__vault_ocall_function_table[number]
#define THIRD_ARGUMENT		0
#else
struct {
	unsigned long length;
	bridge_t at[2];
} ocall_table_Vault = { 2, { Vault_note, Vault_nap } };
#define OCALL_AT(number)	ocall_table_Vault.at[number]
#define THIRD_ARGUMENT		((long)&ocall_table_Vault)
#endif

static long enter(long code);

static int handle_exit(long rdi, long rsi, long rdx, long rsp, long r8, long r9,
		       struct sgx_enclave_run *run)
{
	(void)rsi, (void)rdx, (void)rsp, (void)r8, (void)r9;
	if (run->function == EEXIT)
		exit_code = rdi;
	else
		enter(ECALL_EXCEPTION);
	return run->function == EEXIT ? 0 : ERESUME;
}

/* The vDSO does not keep R12 to R15, so this frame does. */
static VISIBLE long enter(long code)
{
	struct sgx_enclave_run run = {
		.tcs = (uintptr_t)enclave_tcs(&enclave, 0),
		.user_handler = (uintptr_t)handle_exit,
	};

	if (vdso_enter(code, (long)&arguments, THIRD_ARGUMENT, EENTER, 0, 0, &run))
		errx(1, "EENTER has failed");
	asm volatile("" : : : "r12", "r13", "r14", "r15", "memory");
	return exit_code;
}

VISIBLE long CALL_ENCLAVE(long number)
{
	long failures = 0;

	arguments.function = number;
	for (long code = ECALL(number); enter(code) != ECALL_RETURN; code = OCALL_RETURN)
		failures += OCALL_AT(arguments.function)();
	return failures;
}

VISIBLE void CREATE_ENCLAVE(const char *path)
{
	vdso_enter = dlsym(dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD),
			   "__vdso_sgx_enter_enclave");
	if (!vdso_enter || enclave_load(&enclave, path, &(struct enclave_options){}))
		errx(1, "cannot start the enclave");
}

/* The proxies of the enclave's functions. */
static VISIBLE long idle(void)
{
	return !!CALL_ENCLAVE(ECALL_IDLE);
}

static VISIBLE long seal(void)
{
	return !!CALL_ENCLAVE(ECALL_SEAL);
}

static VISIBLE long crash(void)
{
	return !!CALL_ENCLAVE(ECALL_CRASH);
}

int main(int argc, char **argv)
{
	long (*const ecalls[])(void) = { idle, seal, crash };
	long failures = 0;

	if (argc != 5)
		errx(2, "usage: host ENCLAVE IDLES SEALS CRASHES");
	CREATE_ENCLAVE(argv[1]);
	for (int i = 0; i < 3; i++) {
		for (long left = atol(argv[2 + i]); left > 0; left--)
			failures += ecalls[i]();
	}
	return !!failures;
}
