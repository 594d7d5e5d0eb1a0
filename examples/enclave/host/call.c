// SPDX-License-Identifier: GPL-2.0
/* Ecalls and ocalls, through the vDSO. */

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "arch.h"

static vdso_sgx_enter_enclave_t vdso_enter;

static void find_vdso(void)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);

	if (vdso)
		vdso_enter = dlsym(vdso, "__vdso_sgx_enter_enclave");
}

/* Only a handler sees the registers with which the enclave has left. */
static int handle_exit(long rdi, long rsi, long rdx, long rsp, long r8, long r9,
		     struct sgx_enclave_run *run)
{
	struct enclave_thread *thread = (struct enclave_thread *)run->user_data;

	(void)rdx, (void)rsp, (void)r8, (void)r9;
	if (run->function != EEXIT)
		return thread->exception && thread->exception(thread) ? ERESUME : -EFAULT;

	thread->exit_number = rdi;
	thread->exit_value = rsi;
	return 0;
}

int enclave_thread_init(struct enclave_thread *thread, const struct enclave *enclave,
			unsigned int index)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	*thread = (struct enclave_thread){
		.run.tcs = (uintptr_t)enclave_tcs(enclave, index),
		.run.user_handler = (uintptr_t)handle_exit,
	};

	pthread_once(&once, find_vdso);
	if (vdso_enter)
		return 0;

	errno = ENOTSUP;
	return enclave_fail("the vDSO cannot enter enclaves");
}

/* The vDSO does not keep R12 to R15, so this frame does. */
[[gnu::noinline]]
static int enter(struct enclave_thread *thread, long number, long value)
{
	int status;

	thread->run.user_data = (uintptr_t)thread;
	status = vdso_enter(number, value, 0, EENTER, 0, 0, &thread->run);
	asm volatile("" : : : "r12", "r13", "r14", "r15", "memory");
	return status;
}

int enclave_call(struct enclave_thread *thread, long number, void *argument, long *result)
{
	int status = enter(thread, number, (long)argument);

	thread->ecalls++;
	while (!status && thread->exit_number != ENCLAVE_RETURN) {
		long value = thread->ocall(thread, thread->exit_number, (void *)thread->exit_value);

		thread->ocalls++;
		status = enter(thread, ENCLAVE_RETURN, value);
	}

	if (status) {
		errno = -status;
		return -1;
	}
	if (result)
		*result = thread->exit_value;
	return 0;
}
