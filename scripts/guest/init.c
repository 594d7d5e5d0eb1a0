// SPDX-License-Identifier: GPL-2.0
/*
 * The guest's first process. It talks to scripts/lab in frames over one virtio
 * port: it is told what to mount and run, relays the command's streams, and
 * sends its status once all output and files have reached the host.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PORT		"/dev/vport0p1"
#define NEW_ROOT	"/guest"
#define CHUNK		16384

/* As Frame in scripts/lab. */
enum frame_type {
	FRAME_INPUT,		/* empty at the end of input */
	FRAME_OUTPUT,
	FRAME_ERROR_OUTPUT,
	FRAME_STATUS,
	FRAME_MOUNT,		/* type, source, target and options, each ending in NUL */
	FRAME_ARGUMENT,
	FRAME_VARIABLE,
	FRAME_WINDOW,		/* struct winsize; before FRAME_RUN, it asks for a terminal */
	FRAME_RUN,		/* the folder to run in */
};

struct frame_header {
	uint32_t type;
	uint32_t size;
};

struct command {
	char **argv;
	char *folder;
	struct winsize *window;
};

static int port;
static pthread_mutex_t port_write_lock = PTHREAD_MUTEX_INITIALIZER;
/* Our ends of the command's streams, by descriptor, which is also the frame type. */
static int streams[3] = { -1, -1, -1 };

/* The kernel panics when init exits, and the host then shows the console. */
static void check(bool ok, const char *what)
{
	if (ok)
		return;
	fprintf(stderr, "init: %s: %m\n", what);
	tcdrain(STDERR_FILENO);
	exit(1);
}

static bool write_all(int fd, const char *data, size_t size)
{
	while (size) {
		ssize_t done = write(fd, data, size);

		if (done < 0)
			return false;
		data += done;
		size -= done;
	}
	return true;
}

static void read_port(void *data, size_t size)
{
	while (size) {
		ssize_t done = read(port, data, size);

		check(done >= 0, PORT);
		/* The port reads as empty until the driver learns that the host is there. */
		if (!done)
			usleep(1000);
		data += done;
		size -= done;
	}
}

/* The caller owns the payload, which has a NUL appended. */
static char *receive_frame(struct frame_header *header)
{
	char *payload;

	read_port(header, sizeof(*header));
	payload = calloc(1, header->size + 1);
	check(payload, "calloc");
	read_port(payload, header->size);
	return payload;
}

static void send_frame(enum frame_type type, const void *payload, size_t size)
{
	struct {
		struct frame_header header;
		char payload[CHUNK];
	} frame;

	frame.header = (struct frame_header){ type, size };
	memcpy(frame.payload, payload, size);
	pthread_mutex_lock(&port_write_lock);
	check(write_all(port, (char *)&frame, sizeof(frame.header) + size), PORT);
	pthread_mutex_unlock(&port_write_lock);
}

static void open_port(void)
{
	check(!mount("dev", "/dev", "devtmpfs", 0, NULL), "/dev");
	/* The driver adds ports from a work queue. */
	while ((port = open(PORT, O_RDWR | O_CLOEXEC)) < 0) {
		check(errno == ENOENT || errno == ENXIO, PORT);
		usleep(1000);
	}
}

static void make_folders(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	mkdir(path, 0755);
}

static void add_mount(char *type)
{
	char *source = type + strlen(type) + 1;
	char *target = source + strlen(source) + 1;
	char *options = target + strlen(target) + 1;

	make_folders(target);
	/* The debug kernel has no bpffs, nor a place for it. */
	check(!mount(source, target, type, strcmp(type, "bind") ? 0 : MS_BIND, options) ||
	      !strcmp(type, "bpf"), target);
}

static void receive_command(struct command *command)
{
	size_t argc = 0;

	clearenv();
	while (!command->folder) {
		struct frame_header header;
		char *payload = receive_frame(&header);

		switch (header.type) {
		case FRAME_MOUNT:
			add_mount(payload);
			free(payload);
			break;
		case FRAME_ARGUMENT:
			command->argv = reallocarray(command->argv, argc + 2, sizeof(char *));
			check(command->argv, "reallocarray");
			command->argv[argc++] = payload;
			command->argv[argc] = NULL;
			break;
		case FRAME_VARIABLE:
			putenv(payload);
			break;
		case FRAME_WINDOW:
			command->window = (struct winsize *)payload;
			break;
		case FRAME_RUN:
			command->folder = payload;
			break;
		}
	}
}

/* The mount is moved because a process in a plain chroot can make no user namespace. */
static void enter_root(void)
{
	check(!chdir(NEW_ROOT) && !mount(".", "/", NULL, MS_MOVE, NULL) && !chroot("."), NEW_ROOT);
	check(!symlink("/proc/self/fd", "/dev/fd") && !symlink("fd/0", "/dev/stdin") &&
	      !symlink("fd/1", "/dev/stdout") && !symlink("fd/2", "/dev/stderr"), "/dev/fd");
}

static void start_loopback(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	check(fd >= 0 && !ioctl(fd, SIOCSIFFLAGS, &request), "lo");
	close(fd);
}

static void open_pipes(int theirs[3])
{
	for (int fd = 0; fd < 3; fd++) {
		int ends[2];

		/* The mode lets any user open /dev/stdout. */
		check(!pipe2(ends, O_CLOEXEC) && !fchmod(ends[0], 0666), "pipe");
		theirs[fd] = ends[fd != STDIN_FILENO];
		streams[fd] = ends[fd == STDIN_FILENO];
	}
}

static void open_terminal(int theirs[3], const struct winsize *window)
{
	int ours, terminal;

	check(!openpty(&ours, &terminal, NULL, NULL, window), "openpty");
	for (int fd = 0; fd < 3; fd++)
		theirs[fd] = fcntl(terminal, F_DUPFD_CLOEXEC, 0);
	for (int fd = 0; fd < 2; fd++)
		streams[fd] = fcntl(ours, F_DUPFD_CLOEXEC, 0);
	close(ours);
	close(terminal);
}

static pid_t start_command(const struct command *command)
{
	int theirs[3];
	pid_t pid;

	check(!chdir(command->folder), command->folder);
	if (command->window)
		open_terminal(theirs, command->window);
	else
		open_pipes(theirs);

	pid = fork();
	check(pid >= 0, "fork");
	if (!pid) {
		int error;

		setsid();
		for (int fd = 0; fd < 3; fd++)
			dup2(theirs[fd], fd);
		if (command->window)
			ioctl(STDIN_FILENO, TIOCSCTTY, 0);
		execvp(command->argv[0], command->argv);
		error = errno;
		fprintf(stderr, "lab: %s: %m\n", command->argv[0]);
		_exit(error == ENOENT ? 127 : 126);
	}
	for (int fd = 0; fd < 3; fd++)
		close(theirs[fd]);
	return pid;
}

static void *relay_input(void *unused)
{
	struct frame_header header;

	do {
		char *payload = receive_frame(&header);

		if (header.type == FRAME_WINDOW)
			ioctl(streams[STDIN_FILENO], TIOCSWINSZ, payload);
		else if (!write_all(streams[STDIN_FILENO], payload, header.size))
			header.size = 0;
		free(payload);
	} while (header.size);
	close(streams[STDIN_FILENO]);
	return unused;
}

static void *relay_output(void *stream)
{
	int fd = (int *)stream - streams;
	char data[CHUNK];
	ssize_t size;

	while ((size = read(streams[fd], data, sizeof(data))) > 0)
		send_frame(fd, data, size);
	return NULL;
}

/* Returns the status as a shell would, once every process has gone. */
static uint8_t wait_for_command(pid_t pid)
{
	int status;

	while (wait(&status) != pid)
		;
	kill(-1, SIGKILL);
	while (wait(NULL) > 0)
		;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(void)
{
	struct command command = {};
	pthread_t relays[3];
	uint8_t status;
	pid_t pid;

	open_port();
	receive_command(&command);
	enter_root();
	start_loopback();
	pid = start_command(&command);

	signal(SIGPIPE, SIG_IGN);
	for (int fd = 0; fd < 3; fd++) {
		errno = pthread_create(&relays[fd], NULL, fd ? relay_output : relay_input,
				       &streams[fd]);
		check(!errno, "pthread_create");
	}
	status = wait_for_command(pid);
	pthread_join(relays[STDOUT_FILENO], NULL);
	pthread_join(relays[STDERR_FILENO], NULL);
	sync();
	send_frame(FRAME_STATUS, &status, sizeof(status));
	for (;;)
		pause();
}
