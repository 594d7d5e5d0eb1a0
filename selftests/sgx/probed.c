// SPDX-License-Identifier: GPL-2.0
#include <sched.h>

#include "probed.h"

#define CODE_PAGES	2
#define SLOT_SIZE	256
#define SECINFO_EXECUTE	4

__u8 *data;
static long slots_used;
static __u8 *leaf_site;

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
	leaf_site = NULL;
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

static long leaf_result;

int try_leaf(long leaf, const void *rbx, const void *rcx, const void *rdx)
{
	static long registers[4];
	int vector;

	if (!leaf_site)
		leaf_site = INSTALL("push rbx; mov rax, [rdi]; mov rbx, [rdi + 8];"
				    "mov rcx, [rdi + 16]; mov rdx, [rdi + 24]", "enclu",
				    "mov [rdi], rax; pop rbx; ret");
	memcpy(registers, (long[]){ leaf, (long)rbx, (long)rcx, (long)rdx }, sizeof(registers));
	vector = try_call(entry_of(leaf_site), (long)registers);
	leaf_result = registers[0];
	/* Step over it, so that the thread's frames are free for the next. */
	if (vector != NO_EXCEPTION) {
		struct sgx_enclave_run exception = thread.run;

		poke(gprsgx(cssa() - 1) + GPR_RIP, (long)leaf_site + 3);
		resume_ecall();
		thread.run = exception;
	}
	return vector;
}

long run_leaf(long leaf, const void *rbx, const void *rcx, const void *rdx)
{
	must(try_leaf(leaf, rbx, rcx, rdx) == NO_EXCEPTION);
	return leaf_result;
}

__u8 *map_spare_pages(void)
{
	const struct enclave_region *last = &enclave.regions[enclave.nr_regions - 1];
	char *spare = enclave.base + enclave.size - SPARE_PAGES * PAGE;

	must(spare >= enclave.base + last->offset + last->size);
	must(mmap(spare, SPARE_PAGES * PAGE, RWX, MAP_SHARED | MAP_FIXED, enclave.fd, 0) == spare);
	return (__u8 *)spare;
}

__u8 *secinfo(__u64 flags)
{
	__u8 *info = data + DATA_PAGES * PAGE - 64;

	poke(info, flags);
	return info;
}

long accept_page(const void *page, __u64 flags)
{
	return run_leaf(LEAF_EACCEPT, secinfo(flags), page, NULL);
}

long restrict_page(const void *page, __u64 permissions)
{
	struct sgx_enclave_restrict_permissions change = {
		.offset = (char *)page - enclave.base, .length = PAGE, .permissions = permissions,
	};
	int err = request(enclave.fd, SGX_IOC_ENCLAVE_RESTRICT_PERMISSIONS, &change);

	return change.result ?: err;
}

long retype_page(const void *page, __u64 type)
{
	struct sgx_enclave_modify_types change = {
		.offset = (char *)page - enclave.base, .length = PAGE, .page_type = type >> 8,
	};
	int err = request(enclave.fd, SGX_IOC_ENCLAVE_MODIFY_TYPES, &change);

	return change.result ?: err;
}

void make_tcs(__u8 *page)
{
	__u8 fields[TCS_RESERVED];

	must(!accept_page(page, INFO_REG | INFO_R | INFO_W | INFO_PENDING));
	must(debug_read(tcs, fields, sizeof(fields)));
	memset(fields, 0, TCS_OSSA);
	must(debug_write(page, fields, sizeof(fields)));
	must(!mprotect(page, PAGE, PROT_READ | PROT_WRITE) && !retype_page(page, INFO_TCS));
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
