// SPDX-License-Identifier: GPL-2.0
/* Keeps the calls of paint() whose shade is positive, and fills maps of many types. */
#include <stdbool.h>
#include "lwfp.bpf.h"

struct brush {
	char colour[8];
	int shade;
};

struct strokes {
	__u32 count;
	__s16 shades;
	__u8 low: 3, high: 5;
	bool seen;
	__u16 pair[2];
	struct {
		__u64 inner;
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 64);
	__type(key, struct brush);
	__type(value, struct strokes);
} strokes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1000);
	__uint(key_size, 4);
	__uint(value_size, 8);
} untyped SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} not_a_table SEC(".maps");

const volatile int not_a_result = 5;
long calls;
char motto[16] = "a,\"b\"\033";

SEC("elwfp/paint")
int BPF_KPROBE(on_paint, int shade, const char *colour)
{
	const struct strokes fresh = { .low = 5, .high = 17, .seen = true, .pair = { 1, 2 } };
	struct brush brush = { .shade = shade };
	const __u32 slot = 700;
	struct strokes *value;

	calls++;
	bpf_map_update_elem(&untyped, &slot, &calls, BPF_ANY);
	bpf_probe_read_user_str(brush.colour, sizeof(brush.colour), colour);
	bpf_map_update_elem(&strokes, &brush, &fresh, BPF_NOEXIST);
	value = bpf_map_lookup_elem(&strokes, &brush);
	if (value) {
		value->count++;
		value->shades += shade;
		value->inner = not_a_result;
	}
	return shade > 0;
}

char LICENSE[] SEC("license") = "GPL";
