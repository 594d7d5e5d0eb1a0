// SPDX-License-Identifier: GPL-2.0
/* Moments at which a process has LWFP's state in one of two mms, and not in the other. */
#include <sched.h>

#include "helpers.h"

struct forker {
	_Atomic pid_t last_child;
	_Atomic bool done;
};

static void keep_forking(struct forker *forker, long forks)
{
	forker->last_child = getpid();
	while (forks--) {
		pid_t pid = fork();

		if (!pid)
			_exit(0);
		must(!await_status(pid));
		forker->last_child = pid;
	}
	forker->done = true;
	_exit(0);
}

/* In a pid namespace of its own, where the next pid is sure to be that child's. */
static void name_each_next_child(long forks)
{
	struct forker *forker = map_shared(sizeof(*forker));
	pid_t pid = fork();
	int set;
	__u8 byte;

	if (!pid)
		keep_forking(forker, forks);
	set = open_set(0);
	while (!forker->done) {
		if (forker->last_child)
			read_original(set, forker->last_child + 1, fixed_triple, &byte, 1);
	}
	_exit(!!await_status(pid));
}

int attach_to_new_children(long forks)
{
	pid_t pid = fork();

	if (pid)
		return await_status(pid);
	must(!unshare(CLONE_NEWPID));
	pid = fork();
	if (!pid)
		name_each_next_child(forks);
	_exit(!!await_status(pid));
}

int exec_with_work_pending(void)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN;
	const long gap = 1024 * PAGE;
	pid_t pid = fork();
	__u8 *code, *stack;

	if (pid)
		return await_status(pid);

	/* This semaphore waits for writable memory, so each new mapping leaves work. */
	code = mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE,
		    code_file(emulated_triple()), 0);
	must(!add_described(open_set(0), 0,
			    (struct lwfp_site){ (long)code, .semaphore = (long)code + PAGE }));

	/* execve() reads an empty environment from below this stack, and so grows it. */
	stack = map_pages(gap / PAGE + 1, PROT_NONE) + gap;
	must(!munmap(stack - gap, gap));
	must(mmap(stack, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) == stack);
	environ = (char **)(stack - PAGE);
	run_again(THIS_PROGRAM);
}
