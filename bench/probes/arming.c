// SPDX-License-Identifier: GPL-2.0
/* What it takes to arm and remove many sites, for LWFP and for both ways to uprobes. */
#include <limits.h>
#include <linux/bpf.h>
#include <sys/resource.h>

#include "bench.h"

#define STRIDE		32
#define TARGET_SPEEDUP	5
#define TARGET_GROWTH	1.25

/* Functions in a file, where uprobes can reach them. */
struct subject {
	int file, nr;
	__u8 *code;
	struct lwfp_site *sites;
	__u64 *offsets;
	/* What arming has opened, and removing closes. */
	int *fds, nr_fds;
	int program;
};

struct cost {
	double arm, remove, bytes;
};

static void arm_lwfp(struct subject *subject)
{
	int set = open_set(0);

	must(on_sites(set, LWFP_IOC_ADD, 0, subject->sites, subject->nr) == subject->nr);
	subject->fds[subject->nr_fds++] = set;
}

static void arm_uprobe_events(struct subject *subject)
{
	char path[PATH_MAX];
	struct perf_event_attr attr = { pmu_type("uprobe"), .uprobe_path = (long)path };

	snprintf(path, sizeof(path), "/proc/self/fd/%d", subject->file);
	for (int i = 0; i < subject->nr; i++) {
		attr.probe_offset = subject->offsets[i];
		subject->fds[subject->nr_fds++] = open_event(attr, 0, -1);
	}
}

static int bpf(int command, union bpf_attr *attr)
{
	int fd = syscall(SYS_bpf, command, attr, sizeof(*attr));

	must(fd >= 0);
	return fd;
}

static int load_empty_program(void)
{
	static const struct bpf_insn insns[] = { { BPF_ALU64 | BPF_MOV | BPF_K },
						 { BPF_JMP | BPF_EXIT } };
	static union bpf_attr attr;

	attr.prog_type = BPF_PROG_TYPE_KPROBE;
	attr.expected_attach_type = BPF_TRACE_UPROBE_MULTI;
	attr.insns = (long)insns;
	attr.insn_cnt = ARRAY_SIZE(insns);
	attr.license = (long)"GPL";
	return bpf(BPF_PROG_LOAD, &attr);
}

static void arm_uprobe_multi(struct subject *subject)
{
	static union bpf_attr attr;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", subject->file);
	attr.link_create.prog_fd = subject->program;
	attr.link_create.attach_type = BPF_TRACE_UPROBE_MULTI;
	attr.link_create.uprobe_multi.path = (long)path;
	attr.link_create.uprobe_multi.offsets = (long)subject->offsets;
	attr.link_create.uprobe_multi.cnt = subject->nr;
	attr.link_create.uprobe_multi.pid = getpid();
	subject->fds[subject->nr_fds++] = bpf(BPF_LINK_CREATE, &attr);
}

enum { LWFP_1K, LWFP_10K, LWFP_100K, EVENTS_1K };

static const struct row {
	const char *name;
	void (*arm)(struct subject *subject);
	int nr;
} rows[] = {
	[LWFP_1K] = { "LWFP", arm_lwfp, 1000 },
	[LWFP_10K] = { "LWFP", arm_lwfp, 10000 },
	[LWFP_100K] = { "LWFP", arm_lwfp, 100000 },
	[EVENTS_1K] = { "perf uprobe events", arm_uprobe_events, 1000 },
	{ "uprobe-multi", arm_uprobe_multi, 1000 },
	{ "uprobe-multi", arm_uprobe_multi, 10000 },
};

/* Half of the functions start with an instruction that needs a copy. */
static struct subject make_subject(int nr)
{
	long size = (nr * STRIDE + PAGE - 1) & -PAGE;
	__u8 *contents = map_pages(size / PAGE, PROT_READ | PROT_WRITE);
	struct subject subject = {
		.nr = nr,
		.offsets = calloc(nr, sizeof(*subject.offsets)),
		.fds = calloc(nr, sizeof(*subject.fds)),
		.program = load_empty_program(),
	};

	for (int i = 0; i < nr; i++) {
		subject.offsets[i] = i * STRIDE;
		put_code(contents + i * STRIDE, i % 2 ? copied_triple() : emulated_triple());
	}
	subject.file = code_file((struct snippet){ contents, size });
	subject.code = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_POPULATE,
			    subject.file, 0);
	must(subject.code != MAP_FAILED);
	subject.sites = site_array(subject.code, STRIDE, nr);
	return subject;
}

static int breakpoints(const struct subject *subject)
{
	int nr = 0;

	for (int i = 0; i < subject->nr; i++)
		nr += subject->code[i * STRIDE] == INT3;
	return nr;
}

static struct cost cost_of(const struct row *row)
{
	struct subject subject = make_subject(row->nr);
	long before = memory_in_use().total, start = now_ns();
	struct cost cost;

	row->arm(&subject);
	cost.arm = (double)(now_ns() - start) / row->nr;
	cost.bytes = (double)(memory_in_use().total - before) / row->nr;
	must(breakpoints(&subject) == row->nr);

	start = now_ns();
	for (int i = 0; i < subject.nr_fds; i++)
		must(!close(subject.fds[i]));
	cost.remove = (double)(now_ns() - start) / row->nr;
	must(!breakpoints(&subject));
	return cost;
}

static double total(const struct cost *cost)
{
	return cost->arm + cost->remove;
}

void bench_arming(void)
{
	struct cost *costs = map_shared(ARRAY_SIZE(rows) * sizeof(*costs));
	/* Otherwise a row that opens perf's only event waits for the scheduler's hooks. */
	int first = open_set(0);
	double speedup, growth;

	must(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4096, 4096 }));
	printf("%-30s %8s %10s %12s %8s\n", "Nanoseconds and bytes a site", "sites", "arm",
	       "remove", "memory");
	for (int i = 0; i < ARRAY_SIZE(rows); i++) {
		struct child child;

		if (start_child(&child)) {
			costs[i] = cost_of(&rows[i]);
			_exit(0);
		}
		must(!finish(&child));
		printf("  %-28s %8d %10.0f %12.0f %8.0f\n", rows[i].name, rows[i].nr, costs[i].arm,
		       costs[i].remove, costs[i].bytes);
	}
	close(first);

	speedup = total(&costs[EVENTS_1K]) / total(&costs[LWFP_1K]);
	report_target(speedup >= TARGET_SPEEDUP,
		      "1,000 sites come and go at least %d times faster than uprobe events: %.0f",
		      TARGET_SPEEDUP, speedup);
	growth = total(&costs[LWFP_100K]) / total(&costs[LWFP_10K]);
	report_target(growth <= TARGET_GROWTH,
		      "one of 100,000 sites takes at most %.2f of the time of one of 10,000: %.2f",
		      TARGET_GROWTH, growth);
}
