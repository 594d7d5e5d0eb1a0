// SPDX-License-Identifier: GPL-2.0
/* At each call of paint(), writes a record in each way that there is. */
#include "lwfp.bpf.h"

struct stroke {
	int shade;
	char colour[8];
	struct {
		__u64 call;
	} when;
};

struct note {
	__u64 call;
	char text[32];
};

struct tally {
	__u32 call;
};

/* Its records have no declared type, and one of their two sizes is that of no struct. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} strokes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
	__type(value, struct note);
} notes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, int);
	__type(value, int);
} tallies SEC(".maps");

const struct stroke *const volatile unused_stroke = NULL;
const struct tally *const volatile unused_tally = NULL;
__u64 calls;

static __noinline void add_note(const char *colour)
{
	struct note note = { .call = calls };
	long size = bpf_probe_read_user_str(note.text, sizeof(note.text) - 1, colour);

	if (size <= 0)
		return;
	barrier_var(size);
	bpf_ringbuf_output(&notes, &note, sizeof(note.call) + (size & (sizeof(note.text) - 1)), 0);
}

SEC("elwfp/paint")
int BPF_KPROBE(on_paint, int shade, const char *colour)
{
	struct stroke *stroke = bpf_ringbuf_reserve(&strokes, sizeof(*stroke), 0);
	struct tally tally = { calls };
	struct bpf_dynptr odd;
	char bytes[3] = { 1, 2, 3 };

	if (stroke) {
		stroke->shade = shade;
		stroke->when.call = calls;
		bpf_probe_read_user_str(stroke->colour, sizeof(stroke->colour), colour);
		bpf_ringbuf_submit(stroke, 0);
	}
	bpf_perf_event_output(ctx, &tallies, BPF_F_CURRENT_CPU, &tally, sizeof(tally));
	add_note(colour);
	if (!calls++) {
		bpf_ringbuf_reserve_dynptr(&strokes, sizeof(bytes), 0, &odd);
		bpf_dynptr_write(&odd, 0, bytes, sizeof(bytes), 0);
		bpf_ringbuf_submit_dynptr(&odd, 0);
	}
	return 1;
}

char LICENSE[] SEC("license") = "GPL";
