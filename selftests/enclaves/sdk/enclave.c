// SPDX-License-Identifier: GPL-2.0
/* Each seal() makes two ocalls of note() and one of nap(). crash() takes an exception. */

#include "../foreign.h"
#include "calls.h"

#define GPRSGX_RSP	4
#define GPRSGX_RDI	7
#define GPRSGX_RIP	17
#define RED_ZONE	128
#define UD2_BYTES	2

static struct arguments *arguments;

VISIBLE long CALL_HOST(long number)
{
	arguments->function = number;
	return foreign_ocall(OCALL(number), arguments) != OCALL_RETURN;
}

/* The proxies of the host's functions. */
static VISIBLE long note(void)
{
	return !!CALL_HOST(OCALL_NOTE);
}

static VISIBLE long nap(void)
{
	return !!CALL_HOST(OCALL_NAP);
}

static VISIBLE long idle(void)
{
	return 0;
}

static VISIBLE long seal(void)
{
	return note() + note() + nap();
}

static VISIBLE long faulting(void)
{
	asm volatile("ud2");
	return 0;
}

static VISIBLE long crash(void)
{
	return !!faulting();
}

static VISIBLE long ECALL_BRIDGE(idle)(void)
{
	return !!idle();
}

static VISIBLE long ECALL_BRIDGE(seal)(void)
{
	return !!seal();
}

static VISIBLE long ECALL_BRIDGE(crash)(void)
{
	return !!crash();
}

#ifdef OPEN_ENCLAVE
long (*oe_ecalls_table[])(void) = { ecall_idle, ecall_seal, ecall_crash };
#define ECALL_AT(number)	oe_ecalls_table[number]
#else
struct {
	unsigned long length;
	struct {
		long (*function)(void);
		unsigned char is_private;
	} at[3];
} g_ecall_table = { 3, { { sgx_idle, 0 }, { sgx_seal, 0 }, { sgx_crash, 0 } } };
#define ECALL_AT(number)	g_ecall_table.at[number].function
#endif

long foreign_ecall(long code, void *argument)
{
	(void)code;
	arguments = argument;
	return ECALL_RETURN + ECALL_AT(arguments->function)();
}

static VISIBLE void users_handler(unsigned long *saved)
{
	saved[GPRSGX_RIP] += UD2_BYTES;
}

/* faulting() needs no other register back, and its callers none but those that a call keeps. */
static VISIBLE void second_stage(unsigned long *saved)
{
	users_handler(saved);
	asm volatile("mov 24(%0), %%rbx; mov 40(%0), %%rbp; mov 32(%0), %%rsp; jmp *%1"
		     : : "a"(saved), "c"(saved[GPRSGX_RIP]) : "memory");
}

/* As the SDK does: the registers go on the stack, with the faulting address below them. */
void foreign_exception(unsigned long *gprsgx)
{
	unsigned long *saved = (unsigned long *)((gprsgx[GPRSGX_RSP] - RED_ZONE) & -16) - 20;

	for (int i = 0; i <= GPRSGX_RIP; i++)
		saved[i] = gprsgx[i];
	saved[-1] = gprsgx[GPRSGX_RIP];
	gprsgx[GPRSGX_RSP] = (unsigned long)(saved - 1);
	gprsgx[GPRSGX_RDI] = (unsigned long)saved;
	gprsgx[GPRSGX_RIP] = (unsigned long)second_stage;
}
