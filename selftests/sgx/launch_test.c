// SPDX-License-Identifier: GPL-2.0
/* What ECREATE, EADD and EINIT accept, and what the outside can see afterwards. */

#include "../lwfp/lib/harness.h"
#include <setjmp.h>
#include <sys/uio.h>

#include "helpers.h"

#define SECRET	0x5ec2e75ec2e7

/* Returns the errno of a launch that follows enclave_sign(). */
static int launch_error(void)
{
	return enclave_launch(&enclave) ? errno : 0;
}

static void prepare(const struct enclave_options *options)
{
	lay_out(options);
	if (enclave_sign(&enclave))
		exit(1);
}

static long add_one(struct enclave_thread *caller, long number, void *argument)
{
	return (long)argument + number + (caller == &thread);
}

TEST(runs_ecalls_and_ocalls_without_its_header)
{
	load(OPTIONS(.skip_header = true, .image_page = 3));
	thread.ocall = add_one;
	EXPECT_EQ(marks_sum(), ecall(ECALL_RUN, SNIPPET_NOP));
	EXPECT_EQ(42, ecall(ECALL_OCALL, 41));
	EXPECT_EQ(1, thread.ocalls);
}

TEST(refuses_changed_contents)
{
	prepare(OPTIONS());
	enclave.contents[enclave.regions[1].offset + PAGE - 1] ^= 1;
	EXPECT_EQ(EPERM, launch_error());
}

TEST(refuses_changed_permissions)
{
	prepare(OPTIONS());
	enclave.regions[0].secinfo_flags |= 2;
	EXPECT_EQ(EPERM, launch_error());
}

TEST(refuses_changed_frame_size)
{
	prepare(OPTIONS(.ssa_frame_pages = 2));
	enclave.options.ssa_frame_pages = 1;
	EXPECT_EQ(EPERM, launch_error());
}

TEST(refuses_debug_when_signed_for_production)
{
	prepare(OPTIONS(.production = true));
	enclave.options.production = false;
	EXPECT_EQ(EPERM, launch_error());
}

TEST(refuses_a_changed_sigstruct)
{
	const size_t fields[] = { 0, SIGSTRUCT_SIGNATURE, SIGSTRUCT_ISVSVN, SIGSTRUCT_Q1 };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		prepare(OPTIONS());
		enclave.sigstruct[fields[i]] ^= 1;
		EXPECT_EQ(EPERM, launch_error());
		enclave_unload(&enclave);
	}
}

TEST(ignores_unmeasured_contents)
{
	prepare(OPTIONS(.heap_pages = 1));
	enclave.contents[enclave.heap - enclave.base] = 1;
	EXPECT_EQ(0, launch_error());
}

TEST(refuses_an_xfrm_without_sse)
{
	prepare(OPTIONS(.xfrm = 5));
	EXPECT_EQ(EIO, launch_error());
}

TEST(refuses_reserved_bytes_in_a_tcs)
{
	prepare(OPTIONS());
	*(char *)planned_tcs(PAGE - 1) = 1;
	EXPECT_EQ(EIO, launch_error());
}

TEST(eadd_clears_dbgoptin_and_cssa)
{
	prepare(OPTIONS());
	*(uint64_t *)planned_tcs(TCS_FLAGS) = DBGOPTIN;
	*(uint32_t *)planned_tcs(TCS_CSSA) = 1;
	/* The measurement is of the cleared fields. */
	EXPECT_EQ(0, launch_error());
}

static sigjmp_buf after_fault;

static void leave_fault(int signal, siginfo_t *info, void *context)
{
	siglongjmp(after_fault, 1);
}

/* The host reads all ones and its writes are dropped, or else it faults. */
static bool host_reaches(void *address)
{
	static _Atomic long seen;
	_Atomic long *secret = address;
	struct iovec local = { (void *)&seen, sizeof(seen) }, remote = { address, sizeof(seen) };
	int pipes[2];
	bool leaked;

	handle_signal(SIGSEGV, leave_fault);
	if (!sigsetjmp(after_fault, 1))
		seen = *secret;
	if (!sigsetjmp(after_fault, 1))
		*secret = 0;
	leaked = seen == SECRET;

	if (pipe(pipes))
		exit(1);
	if (write(pipes[1], (void *)secret, sizeof(seen)) > 0)
		leaked |= read(pipes[0], (void *)&seen, sizeof(seen)) > 0 && seen == SECRET;
	if (write(pipes[1], "overwrite", sizeof(seen)) > 0)
		read(pipes[0], (void *)secret, sizeof(seen));
	if (process_vm_readv(getpid(), &local, 1, &remote, 1, 0) > 0)
		leaked |= seen == SECRET;

	return leaked || ecall(ECALL_LOAD, (long)enclave.heap) != SECRET;
}

TEST(memory_is_closed_to_the_host)
{
	const int read_write = PROT_READ | PROT_WRITE;
	long *secret;
	int status;

	lay_out(OPTIONS(.heap_pages = 1));
	secret = (long *)enclave.heap;
	*(long *)(enclave.contents + (enclave.heap - enclave.base)) = SECRET;
	launch();

	/* First without a page table entry, then with one. */
	EXPECT_FALSE(host_reaches(secret));
	EXPECT_FALSE(host_reaches(secret));

	ASSERT_EQ(0, mprotect(secret, PAGE, PROT_READ));
	ASSERT_EQ(0, mprotect(secret, PAGE, read_write));
	EXPECT_FALSE(host_reaches(secret));

	ASSERT_EQ(secret, mmap(secret, PAGE, read_write, MAP_SHARED | MAP_FIXED, enclave.fd, 0));
	EXPECT_FALSE(host_reaches(secret));

	while (pkey_alloc(0, 0) >= 0)
		continue;
	EXPECT_FALSE(host_reaches(secret));

	if (!fork())
		_exit(host_reaches(secret));
	ASSERT_LT(0, wait(&status));
	EXPECT_EQ(0, status);
}

TEST(page_permissions_hold_inside)
{
	long site;

	load(OPTIONS());
	site = ecall(ECALL_SITE, SNIPPET_NOP) & -8;
	EXPECT_EQ(-1, mprotect((void *)(site & -PAGE), PAGE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(VECTOR_PF, try_call(ECALL_INCREMENT, site));
}

TEST(a_tcs_is_closed_to_its_enclave)
{
	load(OPTIONS());
	EXPECT_EQ(VECTOR_PF, try_call(ECALL_LOAD, (long)tcs + TCS_OSSA));
	EXPECT_EQ(PF_ERROR_SGX | 5, thread.run.exception_error_code);
}

TEST_HARNESS_MAIN
