// SPDX-License-Identifier: GPL-2.0
/*
 * holder OBJECT             attaches it, prints "READY PID", and then for each line of input
 *                           "N" calls getppid N times; ends with its input
 * holder OBJECT calls N     attaches it, calls getppid N times and exits
 * holder OBJECT pin FOLDER  attaches it and leaves its links in a folder of bpffs
 *
 * XDP programs go on lo through netlink, and those called *_by_ioctl on their
 * tracepoint through PERF_EVENT_IOC_SET_BPF, so that neither has a link. The
 * former stay there, so give it a network namespace of its own.
 */
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void attach_by_ioctl(const struct bpf_program *program)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr) };
	char path[256];
	FILE *id;
	int event;

	snprintf(path, sizeof(path), "/sys/kernel/tracing/events%s/id",
		 strchr(bpf_program__section_name(program), '/'));
	id = fopen(path, "r");
	if (!id || fscanf(id, "%llu", &attr.config) != 1)
		err(1, "%s", path);
	fclose(id);
	event = syscall(SYS_perf_event_open, &attr, -1, 0, -1, 0);
	if (ioctl(event, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)))
		err(1, "PERF_EVENT_IOC_SET_BPF");
}

static void attach(const struct bpf_program *program, const char *pin_folder)
{
	const char *name = bpf_program__name(program);
	struct bpf_link *link;
	char path[256];

	if (bpf_program__type(program) == BPF_PROG_TYPE_XDP) {
		if (bpf_xdp_attach(if_nametoindex("lo"), bpf_program__fd(program), 0, NULL))
			err(1, "%s", name);
		return;
	}
	if (strstr(name, "_by_ioctl"))
		return attach_by_ioctl(program);
	if (!strchr(bpf_program__section_name(program), '/'))
		return;
	link = bpf_program__attach(program);
	if (!link)
		err(1, "%s", name);
	if (!pin_folder)
		return;
	snprintf(path, sizeof(path), "%s/%s", pin_folder, name);
	if (bpf_link__pin(link, path))
		err(1, "%s", path);
}

static void call(long count)
{
	while (count--)
		syscall(SYS_getppid);
}

int main(int argc, char **argv)
{
	const char *mode = argc == 4 ? argv[2] : "";
	struct bpf_program *program;
	struct bpf_object *object;
	long count;

	object = argc > 1 ? bpf_object__open(argv[1]) : NULL;
	if (!object || bpf_object__load(object))
		errx(1, "usage: holder OBJECT [calls N | pin FOLDER]");
	bpf_object__for_each_program(program, object)
		attach(program, strcmp(mode, "pin") ? NULL : argv[3]);

	if (!strcmp(mode, "calls")) {
		call(atol(argv[3]));
	} else if (!*mode) {
		setlinebuf(stdout);
		printf("READY %d\n", getpid());
		while (scanf("%ld", &count) == 1) {
			call(count);
			printf("holder: %ld calls\n", count);
		}
	}
	return 0;
}
