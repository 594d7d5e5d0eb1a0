// SPDX-License-Identifier: GPL-2.0
#include <sched.h>

#include "probed.h"

#define CODE_PAGES	2
#define SLOT_SIZE	256
#define SECINFO_EXECUTE	4

__u8 *data;
static long slots_used;

void lay_out_probed(const struct enclave_options *options)
{
	struct enclave_options with_room = *options;

	with_room.heap_pages += CODE_PAGES + DATA_PAGES;
	lay_out(&with_room);
	for (size_t i = 0; i < enclave.nr_regions; i++)
		if (enclave.base + enclave.regions[i].offset == enclave.heap)
			enclave.regions[i].secinfo_flags |= SECINFO_EXECUTE;
	data = (__u8 *)enclave.heap + CODE_PAGES * PAGE;
	slots_used = 0;
}

void load_probed(const struct enclave_options *options)
{
	lay_out_probed(options);
	launch();
}

__u8 *install(struct snippet snippet)
{
	__u8 *slot = (__u8 *)enclave.heap + slots_used++ * SLOT_SIZE;

	must(slot < data && snippet.size <= SLOT_SIZE);
	must(debug_write(slot, snippet.bytes, snippet.size));
	return slot + snippet.site;
}

long entry_of(const __u8 *site)
{
	return (long)site & -SLOT_SIZE;
}

long run(const __u8 *site, long argument)
{
	return ecall(entry_of(site), argument);
}

__u8 byte_at(const void *address)
{
	return peek(address);
}

bool opted_in(unsigned int tcs_index)
{
	return peek(enclave_tcs(&enclave, tcs_index) + TCS_FLAGS) & DBGOPTIN;
}

long run_loop(const __u8 *site, unsigned long laps, void *operand)
{
	struct job job = { laps, operand };

	return run(site, (long)&job);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	long laps;

	return (void *)(enclave_call(&worker->thread, worker->entry, &worker->job, &laps) ?: laps);
}

void start_worker(struct worker *worker, unsigned int tcs_index, const __u8 *site,
		  unsigned long laps, void *operand)
{
	*worker = (struct worker){ .job = { laps, operand }, .entry = entry_of(site) };
	must(!enclave_thread_init(&worker->thread, &enclave, tcs_index));
	worker->id = start_thread(work, worker);
	while (!worker->job.laps)
		sched_yield();
}

void await_worker(const struct worker *worker)
{
	for (unsigned long laps = worker->job.laps; worker->job.laps < laps + 2;)
		sched_yield();
}

long join_worker(struct worker *worker)
{
	return (long)join_thread(worker->id);
}

long stop_worker(struct worker *worker)
{
	worker->job.wanted = 0;
	return join_worker(worker);
}

int list_enclaves(int set, pid_t pid, struct lwfp_enclave_info *infos, int nr, __u64 *evictions)
{
	struct lwfp_enclaves argument = {
		.size = sizeof(argument),
		.pid = pid ?: getpid(),
		.nr = nr,
		.info_size = sizeof(*infos),
		.enclaves = (long)infos,
	};
	int found = request(set, LWFP_IOC_ENCLAVES, &argument);

	if (evictions)
		*evictions = argument.evictions;
	return found;
}

struct ring open_states(long stack, long pages)
{
	return map_ring(open_set(0, .config = SOURCE(ENCLAVE_STATE), .config2 = stack,
				 .sample_period = 1, .sample_type = PERF_SAMPLE_RAW), pages);
}

const __u8 *next_state(struct ring *ring, struct lwfp_enclave_state *state)
{
	const struct perf_event_header *record = next_sample_record(ring);
	const __u32 *raw_size;

	if (!record)
		return NULL;
	raw_size = (const __u32 *)(record + 1);
	memcpy(state, raw_size + 1, sizeof(*state));
	must(state->size == sizeof(*state) && *raw_size >= state->size + state->stack_len);
	return (const __u8 *)(raw_size + 1) + state->size;
}
