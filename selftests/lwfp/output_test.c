// SPDX-License-Identifier: GPL-2.0
/* LWFP writes its plainest samples itself. They must be what perf's core would write. */
#include <sched.h>
#include <time.h>

#include "helpers.h"
#include "kselftest_harness.h"

#define PLAIN	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |	\
		 PERF_SAMPLE_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_RAW)
/* It leaves a sample to the core, and adds one word at the end. */
#define NOT_PLAIN	PERF_SAMPLE_TRANSACTION

struct sampler {
	int event;
	__u64 id;
	struct ring ring;
};

static struct sampler open_sampler(int set, __u64 type)
{
	struct perf_event_attr attr = {
		.config = SHARING(set), .sample_period = 1, .sample_type = type, .inherit = 1,
		.use_clockid = 1, .clockid = CLOCK_MONOTONIC,
	};
	struct sampler sampler = { open_lwfp(attr, 0, sched_getcpu()) };

	must(!ioctl(sampler.event, PERF_EVENT_IOC_ID, &sampler.id));
	sampler.ring = map_ring(sampler.event, 1);
	return sampler;
}

static void close_sampler(struct sampler *sampler)
{
	munmap(sampler->ring.page, 2 * PAGE);
	close(sampler->event);
}

static __u64 now(void)
{
	struct timespec time;

	must(!clock_gettime(CLOCK_MONOTONIC, &time));
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* A thread has its own id, and an inherited event. */
static void *call_once(void *code)
{
	call_triple(code, 1);
	return NULL;
}

static void compare(struct __test_metadata *_metadata, int set, void *code, __u64 type)
{
	struct sampler ours = open_sampler(set, type), cores = open_sampler(set, type | NOT_PLAIN);
	const struct perf_event_header *got, *wanted;
	__u64 start = now(), end;

	join_thread(start_thread(call_once, code));
	end = now();
	got = next_sample_record(&ours.ring);
	wanted = next_sample_record(&cores.ring);
	ASSERT_TRUE(got && wanted);
	ASSERT_EQ(wanted->misc, got->misc);
	ASSERT_EQ(wanted->size - sizeof(__u64), got->size);

	for (int i = 1; i < got->size / sizeof(__u64); i++) {
		__u64 word = ((const __u64 *)got)[i], other = ((const __u64 *)wanted)[i];
		bool are_times = other >= start && other <= end && word >= start && word <= end;
		bool are_ids = other == cores.id && word == ours.id;

		ASSERT_TRUE(word == other || are_times || are_ids);
	}
	close_sampler(&ours);
	close_sampler(&cores);
}

/* All the fields, and then each alone and each left out. */
static void compare_fields(struct __test_metadata *_metadata, int set, void *code)
{
	stay_on_this_cpu();
	compare(_metadata, set, code, PLAIN);
	for (__u64 rest = PLAIN; rest; rest &= rest - 1) {
		compare(_metadata, set, code, rest & -rest);
		compare(_metadata, set, code, PLAIN & ~(rest & -rest));
	}
}

TEST(a_plain_site)
{
	void *code = map_triple();

	compare_fields(_metadata, probe(code), code);
}

TEST(a_site_with_a_program)
{
	const struct lwfp_filter_insn insns[] = {
		CONST(-7), OP(EMIT), CONST((long)"padded"), OP(EMIT_STRING, 16),
	};
	struct lwfp_filter program = {
		.size = sizeof(program), .nr = ARRAY_SIZE(insns), .insns = (long)insns,
	};
	void *code = map_triple();
	struct lwfp_site site = { (long)code, 0xc00c1e };
	int set = open_set(0);

	site.program = request(set, LWFP_IOC_ADD_PROGRAM, &program);
	ASSERT_EQ(0, add_described(set, 0, site));
	compare_fields(_metadata, set, code);
}

TEST_HARNESS_MAIN
