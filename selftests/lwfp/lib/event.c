// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <linux/hw_breakpoint.h>

#include "helpers.h"

int pmu_type(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/bus/event_source/devices/%s/type", name);
	return read_number(path);
}

int open_event(struct perf_event_attr attr, pid_t pid, int cpu)
{
	attr.size = sizeof(attr);
	return or_errno(syscall(SYS_perf_event_open, &attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC));
}

int open_lwfp(struct perf_event_attr attr, pid_t pid, int cpu)
{
	attr.type = pmu_type("lwfp");
	attr.exclude_kernel = 1;
	return open_event(attr, pid, cpu);
}

int with_site(int set, pid_t pid, const void *code)
{
	int status = set < 0 ? set : add_site(set, pid, code);

	errno = -status;
	must(!status);
	return set;
}

int open_breakpoint(struct perf_event_attr attr, const void *code)
{
	attr.type = PERF_TYPE_BREAKPOINT;
	attr.bp_type = HW_BREAKPOINT_X;
	attr.bp_addr = (long)code;
	attr.bp_len = sizeof(long);
	attr.exclude_kernel = 1;
	return open_event(attr, 0, -1);
}

int open_uprobe(struct perf_event_attr attr, int file, long offset)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	attr.type = pmu_type("uprobe");
	attr.uprobe_path = (long)path;
	attr.probe_offset = offset;
	return open_event(attr, 0, -1);
}

int open_tracepoint(const char *name)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/kernel/tracing/events/%s/id", name);
	attr.config = read_number(path);
	return open_event(attr, 0, -1);
}

long hits(int event)
{
	__u64 count;

	if (event < 0)
		errno = -event;
	must(event >= 0 && read(event, &count, sizeof(count)) == sizeof(count));
	return count;
}

int request(int fd, unsigned long command, const void *argument)
{
	return or_errno(ioctl(fd, command, argument));
}

struct lwfp_sites sites_request(pid_t pid, struct lwfp_site *sites, int nr)
{
	return (struct lwfp_sites){
		.size = sizeof(struct lwfp_sites),
		.pid = pid ?: getpid(),
		.nr = nr,
		.site_size = sizeof(*sites),
		.sites = (long)sites,
	};
}

int on_sites(int set, unsigned long command, pid_t pid, struct lwfp_site *sites, int nr)
{
	struct lwfp_sites argument = sites_request(pid, sites, nr);

	return request(set, command, &argument);
}

static int on_site(int set, unsigned long command, pid_t pid, struct lwfp_site site)
{
	int done = on_sites(set, command, pid, &site, 1);

	if (done < 0)
		return done;
	must(done == !site.status);
	return site.status;
}

int add_described(int set, pid_t pid, struct lwfp_site site)
{
	return on_site(set, LWFP_IOC_ADD, pid, site);
}

int add_site(int set, pid_t pid, const void *code)
{
	return add_described(set, pid, (struct lwfp_site){ (long)code });
}

int add_marker(int set, pid_t pid, const void *code)
{
	return add_described(set, pid, (struct lwfp_site){ (long)code, .flags = LWFP_SITE_MARKER });
}

int remove_site(int set, pid_t pid, const void *code)
{
	return on_site(set, LWFP_IOC_REMOVE, pid, (struct lwfp_site){ (long)code });
}

int count_sites(int set, pid_t pid)
{
	return on_sites(set, LWFP_IOC_LIST, pid, NULL, 0);
}

struct lwfp_site *site_array(const __u8 *first, long stride, int nr)
{
	struct lwfp_site *sites = calloc(nr, sizeof(*sites));

	must(sites);
	for (int i = 0; i < nr; i++) {
		sites[i].addr = (long)first + i * stride;
		sites[i].cookie = ~(__u64)i;
	}
	return sites;
}

struct lwfp_info set_info(int set)
{
	struct lwfp_info info = { .size = sizeof(info) };

	must(!request(set, LWFP_IOC_INFO, &info));
	return info;
}

static int load_program(int set, unsigned long command, const struct lwfp_filter_insn *insns,
			int nr)
{
	struct lwfp_filter filter = { .size = sizeof(filter), .nr = nr, .insns = (long)insns };

	return request(set, command, &filter);
}

int set_filter(int set, const struct lwfp_filter_insn *insns, int nr)
{
	return load_program(set, LWFP_IOC_SET_FILTER, insns, nr);
}

int add_program(int set, const struct lwfp_filter_insn *insns, int nr)
{
	return load_program(set, LWFP_IOC_ADD_PROGRAM, insns, nr);
}

int read_original(int set, pid_t pid, const void *code, void *buffer, int len)
{
	struct lwfp_read argument = {
		.size = sizeof(argument),
		.pid = pid ?: getpid(),
		.len = len,
		.addr = (long)code,
		.buf = (long)buffer,
	};

	return request(set, LWFP_IOC_READ, &argument);
}

int open_watch(int set, pid_t pid, __u32 notices, __u32 flags, __u32 timeout_ms)
{
	struct lwfp_watch watch = {
		.size = sizeof(watch),
		.flags = flags,
		.pid = pid ?: getpid(),
		.notices = notices,
		.timeout_ms = timeout_ms,
	};

	return request(set, LWFP_IOC_WATCH, &watch);
}
