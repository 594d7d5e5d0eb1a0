// SPDX-License-Identifier: GPL-2.0
#include <sched.h>
#include <sys/socket.h>

#include "helpers.h"

static int parent_socket = -1;

static void send_turn(int socket)
{
	must(send(socket, "", 1, MSG_NOSIGNAL) == 1);
}

static bool receive_turn(int socket)
{
	char byte;

	return TEMP_FAILURE_RETRY(read(socket, &byte, 1)) == 1;
}

bool start_child(struct child *child)
{
	int ends[2];

	must(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	child->pid = fork();
	must(child->pid >= 0);
	if (child->pid) {
		close(ends[1]);
		child->socket = ends[0];
		await_pause(child);
		return false;
	}
	close(ends[0]);
	parent_socket = ends[1];
	must(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	pause_child();
	return true;
}

void pause_child(void)
{
	send_turn(parent_socket);
	if (!receive_turn(parent_socket))
		_exit(EXIT_FAILURE);
}

void resume(struct child *child)
{
	send_turn(child->socket);
}

void await_pause(struct child *child)
{
	must(receive_turn(child->socket));
}

void run_to_pause(struct child *child)
{
	resume(child);
	await_pause(child);
}

int await_status(pid_t pid)
{
	int status;

	must(TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL)) == pid);
	return status;
}

int finish(struct child *child)
{
	int status;

	resume(child);
	status = await_status(child->pid);
	close(child->socket);
	return status;
}

void await_sleep(pid_t tid)
{
	for (;;) {
		char *stat = read_text("/proc/%d/stat", tid);
		char state = strrchr(stat, ')')[2];

		free(stat);
		if (state != 'R')
			return;
		sched_yield();
	}
}
