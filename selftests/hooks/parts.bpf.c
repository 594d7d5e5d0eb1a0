// SPDX-License-Identifier: GPL-2.0
/* On getppid: map look-ups, a tail call, a helper, and a subprogram behind a trampoline. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define TURNS 100

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8);
	__type(key, __u64);
	__type(value, __u64);
} table SEC(".maps");

volatile __u64 sink;

static __noinline void scramble(__u64 value)
{
	for (int turn = 0; turn < 20 * TURNS; turn++)
		sink = sink * 31 + value;
}

SEC("tracepoint")
int read_the_task(void *context)
{
	void *task = (void *)bpf_get_current_task();
	char bytes[256];

	for (int turn = 0; turn < TURNS; turn++)
		bpf_probe_read_kernel(bytes, sizeof(bytes), task);
	return 0;
}

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 2);
	__uint(key_size, sizeof(__u32));
	__array(values, int(void *));
} stages SEC(".maps") = { .values = { [1] = read_the_task } };

SEC("tracepoint/syscalls/sys_enter_getppid")
int look_up_and_go_on(void *context)
{
	for (int turn = 0; turn < 5 * TURNS; turn++) {
		__u64 key = sink;

		bpf_map_lookup_elem(&table, &key);
	}
	bpf_tail_call(context, &stages, 1);
	return 0;
}

SEC("fexit/__task_pid_nr_ns")
int after_the_pid(void *context)
{
	scramble(bpf_get_smp_processor_id());
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
