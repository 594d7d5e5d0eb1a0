// SPDX-License-Identifier: GPL-2.0
/* Threads inside while things happen: more threads, fork, death and eviction. */

#include "../lwfp/lib/harness.h"

#include "helpers.h"

#define THREADS			4
#define INCREMENTS		2000

static void *increment(void *index)
{
	struct enclave_thread own;

	if (enclave_thread_init(&own, &enclave, (long)index))
		exit(1);
	for (int i = 0; i < INCREMENTS; i++)
		if (enclave_call(&own, ECALL_INCREMENT, enclave.heap, NULL))
			exit(1);
	return NULL;
}

TEST(many_ecalls_at_once)
{
	pthread_t ids[THREADS];

	load(OPTIONS(.threads = THREADS, .heap_pages = 1));
	for (long i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&ids[i], NULL, increment, (void *)i));
	for (int i = 0; i < THREADS; i++)
		pthread_join(ids[i], NULL);
	EXPECT_EQ(THREADS * INCREMENTS, peek(enclave.heap));
}

/* With one frame, the TCS is either in use or out of frames. */
TEST(a_tcs_takes_one_thread)
{
	struct spinner spinner;

	load(OPTIONS(.ssa_frames = 1));
	start_spinner(&spinner, 0);
	for (int i = 0; i < 100; i++)
		ASSERT_EQ(VECTOR_GP, try_call(ECALL_RUN, SNIPPET_NOP));
	EXPECT_TRUE(stop_spinner(&spinner));
}

TEST(a_forked_child_shares_the_enclave)
{
	struct spinner spinner;
	int status;

	load(OPTIONS(.threads = 2, .heap_pages = 1));
	start_spinner(&spinner, 1);
	if (!fork())
		_exit(ecall(ECALL_INCREMENT, (long)enclave.heap) != 1);

	ASSERT_LT(0, wait(&status));
	EXPECT_EQ(0, status);
	EXPECT_EQ(2, ecall(ECALL_INCREMENT, (long)enclave.heap));
	EXPECT_TRUE(stop_spinner(&spinner));
}

TEST(a_killed_thread_leaves_a_frame_and_frees_its_tcs)
{
	struct spin *spin = mmap(NULL, PAGE, PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child;

	load(OPTIONS());
	child = fork();
	if (!child)
		_exit(ecall(ECALL_SPIN, (long)spin));

	await_lap(spin);
	ASSERT_EQ(0, kill(child, SIGKILL));
	ASSERT_EQ(child, wait(NULL));
	EXPECT_EQ(1, cssa());
	EXPECT_EQ(marks_sum(), ecall(ECALL_RUN, SNIPPET_NOP));
}

TEST(unloading_faults_the_threads_inside)
{
	struct spinner spinners[THREADS];

	load(OPTIONS(.threads = THREADS));
	for (int i = 0; i < THREADS; i++)
		start_spinner(&spinners[i], i);
	enclave_unload(&enclave);

	for (int i = 0; i < THREADS; i++) {
		EXPECT_FALSE(stop_spinner(&spinners[i]));
		EXPECT_EQ(VECTOR_PF, spinners[i].thread.run.exception_vector);
	}
}

TEST(an_idle_enclave_is_evicted_and_comes_back)
{
	long after_site, reloads;

	if (epc_size() > MAX_EPC_TO_FILL)
		SKIP(return, "the EPC is too large to fill");

	load(OPTIONS(.heap_pages = 1, .ssa_frame_pages = 2));
	after_site = ecall(ECALL_AFTER_SITE, SNIPPET_UD2);
	poke(enclave.heap, 41);
	ASSERT_EQ(VECTOR_UD, try_call(ECALL_RUN, SNIPPET_UD2));
	poke(gprsgx(0) + GPR_RIP, after_site);

	/* The first pass only makes the pages old. */
	fill_epc();
	fill_epc();

	reloads = model_value("eldu");
	EXPECT_EQ(41, peek(enclave.heap));
	/* The page, and its SECS. */
	if (reloads >= 0)
		EXPECT_EQ(2, model_value("eldu") - reloads);
	EXPECT_EQ(marks_sum(), resume_ecall());
}

/* EWB has to wait for ETRACK, and for the thread to be sent out. */
TEST(pages_are_evicted_from_under_a_running_thread)
{
	struct spinner spinner;
	long reloads;

	if (epc_size() > MAX_EPC_TO_FILL)
		SKIP(return, "the EPC is too large to fill");

	load(OPTIONS(.heap_pages = 1));
	start_spinner(&spinner, 0);
	poke(enclave.heap, 41);
	fill_epc();
	fill_epc();
	await_lap(&spinner.spin);
	EXPECT_TRUE(stop_spinner(&spinner));

	reloads = model_value("eldu");
	EXPECT_EQ(42, ecall(ECALL_INCREMENT, (long)enclave.heap));
	if (reloads >= 0)
		EXPECT_LT(reloads, model_value("eldu"));
}

TEST_HARNESS_MAIN
