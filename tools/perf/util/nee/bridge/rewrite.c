// SPDX-License-Identifier: GPL-2.0
/*
 * A perf_tool, much like perf inject's. perf's session sorts the records by time; each is
 * shown to the caller and then written out. The header is written last, with the input's
 * feature sections and the build ids of the files that the edited samples touch.
 */
#include "rewrite.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <internal/lib.h>
#include <linux/bitops.h>
#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "command_line.h"
#include "util/addr_location.h"
#include "util/build-id.h"
#include "util/callchain.h"
#include "util/dso.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/header.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/session.h"
#include "util/symbol.h"
#include "util/synthetic-events.h"
#include "util/thread.h"
#include "util/tool.h"
#include "util/util.h"

#define STACK_DUMP	(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#define MAX_RECORD	UINT16_MAX
#define BUFFER_BYTES	(1 << 20)
#define SAMPLES_PER_ROUND	4096

struct nee_rewrite {
	struct perf_tool tool;
	struct perf_data input;
	struct perf_session *session;
	struct perf_file_section features[HEADER_FEAT_BITS];
	struct feat_copier copier;
	struct nee_states states;
	struct nee_aliases aliases;
	const char *earlier_records;
	size_t earlier_size;
	FILE *output;
	u64 written;
	int error;

	ordered_events__deliver_t deliver;
	const struct nee_rewrite_ops *ops;
	void *context;
	u64 samples;
	u64 sample_bytes;
	/* Each loss is reported twice: by its ring once that has room, and by its event. */
	u64 lost_by_rings;
	u64 lost_by_events;

	/* The sample that the callback is looking at */
	struct perf_sample *sample;
	struct evsel *evsel;
	/* The symbol that the callback is looking at */
	const struct perf_record_ksymbol *ksymbol;

	u64 chain[MAX_RECORD / sizeof(u64) + 1];
	u64 record[MAX_RECORD / sizeof(u64) + 1];
	char buffer[BUFFER_BYTES];
};

static struct nee_rewrite *rewrite_of(const struct perf_tool *tool)
{
	return container_of(tool, struct nee_rewrite, tool);
}

static int put(struct nee_rewrite *rewrite, const union perf_event *event)
{
	event = nee_states_filter(&rewrite->states, event, rewrite->record);
	if (!event)
		return 0;
	/* A sample has been given its event's own id already. */
	if (rewrite->aliases.count && event->header.type != PERF_RECORD_SAMPLE) {
		event = memmove(rewrite->record, event, event->header.size);
		nee_aliases_relabel(&rewrite->aliases, (void *)rewrite->record);
	}
	/* Returning the error would have perf print it, in its own terms. */
	if (fwrite(event, event->header.size, 1, rewrite->output) != 1) {
		rewrite->error = -errno;
		session_done = 1;
	}
	rewrite->written += event->header.size;
	return 0;
}

static int copy_record(const struct perf_tool *tool, union perf_event *event,
		       struct perf_sample *sample __maybe_unused,
		       struct machine *machine __maybe_unused)
{
	return put(rewrite_of(tool), event);
}

static int copy_user_record(const struct perf_tool *tool,
			    struct perf_session *session __maybe_unused, union perf_event *event)
{
	return put(rewrite_of(tool), event);
}

static int copy_event_update(const struct perf_tool *tool, union perf_event *event,
			     struct evlist **evlist __maybe_unused)
{
	return put(rewrite_of(tool), event);
}

static int copy_round(const struct perf_tool *tool, union perf_event *event,
		      struct ordered_events *queue)
{
	return perf_event__process_finished_round(tool, event, queue) ?:
		put(rewrite_of(tool), event);
}

static int copy_loss(const struct perf_tool *tool, union perf_event *event,
		     struct perf_sample *sample __maybe_unused,
		     struct machine *machine __maybe_unused)
{
	struct nee_rewrite *rewrite = rewrite_of(tool);

	if (event->header.type == PERF_RECORD_LOST)
		rewrite->lost_by_rings += event->lost.lost;
	else if (!(event->header.misc & PERF_RECORD_MISC_LOST_SAMPLES_BPF))
		rewrite->lost_by_events += event->lost_samples.lost;
	return put(rewrite, event);
}

/* perf's own picture of the machine decides which build ids go into the header. */
static int track_and_copy(const struct perf_tool *tool, union perf_event *event,
			  struct perf_sample *sample, struct machine *machine)
{
	machine__process_event(machine, event, sample);
	return put(rewrite_of(tool), event);
}

static int copy_mapping(const struct perf_tool *tool, union perf_event *event,
			struct perf_sample *sample, struct machine *machine)
{
	struct nee_rewrite *rewrite = rewrite_of(tool);
	struct nee_mapping mapping = {
		.pid = event->mmap2.pid,
		.time = sample->time,
		.start = event->mmap2.start,
		.size = event->mmap2.len,
		.offset = event->mmap2.pgoff,
		.inode = event->mmap2.ino,
		.executable = event->mmap2.prot & PROT_EXEC,
		.path = event->mmap2.filename,
		.record = event,
	};

	if (sample->cpumode == PERF_RECORD_MISC_USER)
		rewrite->ops->mapping(rewrite->context, &mapping);
	return track_and_copy(tool, event, sample, machine);
}

static int copy_task(const struct perf_tool *tool, union perf_event *event,
		     struct perf_sample *sample, struct machine *machine)
{
	struct nee_rewrite *rewrite = rewrite_of(tool);
	struct nee_task task = { .change = NEE_TASK_FOUND };

	if (event->header.type == PERF_RECORD_COMM) {
		task.pid = event->comm.pid;
		task.tid = event->comm.tid;
		task.comm_record = event;
		if (event->header.misc & PERF_RECORD_MISC_COMM_EXEC)
			task.change = NEE_TASK_EXEC;
	} else {
		task.pid = event->fork.pid;
		task.tid = event->fork.tid;
		task.parent = event->fork.ppid;
		task.parent_tid = event->fork.ptid;
		if (event->header.type == PERF_RECORD_EXIT)
			task.change = NEE_TASK_EXIT;
		else if (task.pid != task.parent &&
			 !(event->header.misc & PERF_RECORD_MISC_FORK_EXEC))
			task.change = NEE_TASK_FORK;
	}
	rewrite->ops->task(rewrite->context, &task);
	return track_and_copy(tool, event, sample, machine);
}

static int copy_earlier_record(struct nee_rewrite *rewrite, union perf_event *event)
{
	struct machine *machine = &rewrite->session->machines.host;
	struct perf_sample sample;
	int err;

	perf_sample__init(&sample, /*all=*/true);
	err = evlist__parse_sample(rewrite->session->evlist, event, &sample);
	if (!err && event->header.type == PERF_RECORD_COMM)
		err = copy_task(&rewrite->tool, event, &sample, machine);
	else if (!err)
		err = copy_mapping(&rewrite->tool, event, &sample, machine);
	perf_sample__exit(&sample);
	return err;
}

/* They keep their times, so any reader puts them after what perf record found in /proc. */
static int copy_end_of_start(const struct perf_tool *tool,
			     struct perf_session *session __maybe_unused, union perf_event *event)
{
	struct nee_rewrite *rewrite = rewrite_of(tool);
	int err = 0;

	while (!err && rewrite->earlier_size) {
		union perf_event *earlier = (void *)rewrite->earlier_records;

		rewrite->earlier_records += earlier->header.size;
		rewrite->earlier_size -= earlier->header.size;
		err = copy_earlier_record(rewrite, earlier);
	}
	return err ?: put(rewrite, event);
}

static int copy_ksymbol(const struct perf_tool *tool, union perf_event *event,
			struct perf_sample *sample, struct machine *machine __maybe_unused)
{
	struct nee_rewrite *rewrite = rewrite_of(tool);
	const struct perf_record_ksymbol *ksymbol = &event->ksymbol;
	struct nee_bpf_symbol symbol = {
		.start = ksymbol->addr,
		.size = ksymbol->len,
		.name = ksymbol->name,
		.tid = sample->tid,
		.gone = ksymbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER,
		/* perf made the record from kallsyms, which has no sizes. */
		.size_is_a_guess = !sample->time && is_bpf_image(ksymbol->name),
	};

	if (ksymbol->ksym_type != PERF_RECORD_KSYMBOL_TYPE_BPF)
		return put(rewrite, event);
	rewrite->ksymbol = ksymbol;
	rewrite->ops->bpf_symbol(rewrite->context, &symbol);
	return 0;
}

/* Where the sample id starts. */
static size_t ksymbol_size(const char *name)
{
	return offsetof(struct perf_record_ksymbol, name) +
	       PERF_ALIGN(strlen(name) + 1, sizeof(u64));
}

void nee_rewrite_add_bpf_symbol(struct nee_rewrite *rewrite, const struct nee_bpf_symbol *symbol)
{
	const struct perf_record_ksymbol *model = rewrite->ksymbol;
	size_t id_size = model->header.size - ksymbol_size(model->name);
	size_t size = ksymbol_size(symbol->name);
	/* put() needs the other buffer. */
	union perf_event *event = memset(rewrite->chain, 0, size);

	event->header = model->header;
	event->header.size = size + id_size;
	event->ksymbol.addr = symbol->start;
	event->ksymbol.len = symbol->size;
	event->ksymbol.ksym_type = model->ksym_type;
	event->ksymbol.flags = symbol->gone ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER : 0;
	memcpy(event->ksymbol.name, symbol->name, strlen(symbol->name));
	memcpy((char *)event + size, (const char *)model + ksymbol_size(model->name), id_size);
	put(rewrite, event);
}

static int copy_bpf_event(const struct perf_tool *tool, union perf_event *event,
			  struct perf_sample *sample, struct machine *machine __maybe_unused)
{
	struct nee_rewrite *rewrite = rewrite_of(tool);

	if (event->bpf.type == PERF_BPF_EVENT_PROG_LOAD)
		rewrite->ops->bpf_load(rewrite->context, sample->tid, event->bpf.id);
	return put(rewrite, event);
}

static u64 copied_sample_type(const struct evsel *evsel)
{
	return evsel->core.attr.sample_type & ~STACK_DUMP;
}

static void mark_file(struct thread *thread, u8 cpumode, u64 address)
{
	struct addr_location location;

	addr_location__init(&location);
	if (thread__find_map(thread, cpumode, address, &location))
		dso__set_hit(map__dso(location.map));
	addr_location__exit(&location);
}

static void mark_files(struct machine *machine, const struct perf_sample *sample)
{
	struct thread *thread = machine__findnew_thread(machine, sample->pid, sample->tid);
	bool in_user_part = false;

	if (!thread)
		return;
	mark_file(thread, sample->cpumode, sample->ip);
	for (u64 i = 0; sample->callchain && i < sample->callchain->nr; i++) {
		u64 entry = sample->callchain->ips[i];

		if (entry >= PERF_CONTEXT_MAX)
			in_user_part = entry == PERF_CONTEXT_USER;
		else
			mark_file(thread, in_user_part ? PERF_RECORD_MISC_USER :
				  PERF_RECORD_MISC_KERNEL, entry);
	}
	thread__put(thread);
}

static bool unpack_registers(struct regs_dump *dump, uint64_t *regs)
{
	if (!dump || !dump->regs || dump->abi != PERF_SAMPLE_REGS_ABI_64)
		return false;
	memset(regs, 0, NEE_MAX_REGISTERS * sizeof(*regs));
	for (u64 mask = dump->mask, next = 0; mask; mask &= mask - 1)
		regs[__ffs(mask)] = dump->regs[next++];
	return true;
}

/* Sets the members that depend on how the event was opened. */
static struct nee_sample describe_event(struct nee_sample sample, const struct evsel *evsel)
{
	const struct perf_event_attr *attr = &evsel->core.attr;
	u64 frames = 0;

	for (size_t i = 0; i < sample.chain_size; i++)
		frames += sample.chain[i] < PERF_CONTEXT_MAX;
	sample.chain_is_full =
		frames >= (u64)(attr->sample_max_stack ?: sysctl_perf_event_max_stack);
	sample.needs_unwinding = attr->sample_stack_user > NEE_STACK_TOP_BYTES;
	return sample;
}

struct nee_sample nee_describe_sample(const struct perf_sample *sample, const struct evsel *evsel,
				      uint64_t *regs)
{
	return describe_event((struct nee_sample){
		.event = evsel->core.idx,
		.pid = sample->pid,
		.tid = sample->tid,
		.time = sample->time,
		.in_user_mode = sample->cpumode == PERF_RECORD_MISC_USER,
		.measures_time = evsel__is_clock(evsel) ||
				 evsel__match(evsel, HARDWARE, HW_CPU_CYCLES),
		.user_regs = unpack_registers(sample->user_regs, regs) ? regs : NULL,
		.stack = sample->user_stack.data,
		.stack_size = sample->user_stack.size,
		.ip = sample->ip,
		.chain = sample->callchain ? sample->callchain->ips : NULL,
		.chain_size = sample->callchain ? sample->callchain->nr : 0,
		.raw = sample->raw_data,
		.raw_size = sample->raw_size,
	}, evsel);
}

static int put_sample(struct nee_rewrite *rewrite, u16 misc, struct perf_sample *sample,
		      const struct nee_sample *edited)
{
	union perf_event *copy = (void *)rewrite->record;
	u64 type = copied_sample_type(rewrite->evsel);
	u64 format = rewrite->evsel->core.attr.read_format;
	u64 branches = rewrite->evsel->core.attr.branch_sample_type;

	sample->ip = edited->ip;
	sample->raw_data = (void *)edited->raw;
	sample->raw_size = edited->raw_size;
	if (sample->callchain) {
		struct ip_callchain *chain = (void *)rewrite->chain;
		size_t room;

		chain->nr = 0;
		sample->callchain = chain;
		room = MAX_RECORD - perf_event__sample_event_size(sample, type, format, branches);
		chain->nr = min(edited->chain_size, room / sizeof(u64));
		memcpy(chain->ips, edited->chain, chain->nr * sizeof(u64));
	}
	copy->header.type = PERF_RECORD_SAMPLE;
	copy->header.misc = misc;
	copy->header.size = perf_event__sample_event_size(sample, type, format, branches);
	return perf_event__synthesize_sample(copy, type, format, branches, sample) ?:
		put(rewrite, copy);
}

static int edit_sample(struct nee_rewrite *rewrite, struct evsel *evsel, u16 misc,
		       struct perf_sample *sample, struct nee_sample edited)
{
	struct perf_session *session = rewrite->session;
	int err;

	if (!rewrite->samples++)
		evlist__set_first_sample_time(session->evlist, sample->time);
	evlist__set_last_sample_time(session->evlist, sample->time);

	edited.progress = (double)rewrite->sample_bytes / session->header.data_size;
	rewrite->sample = sample;
	rewrite->evsel = evsel;
	rewrite->ops->sample(rewrite->context, &edited);
	err = put_sample(rewrite, misc, sample, &edited);
	mark_files(&session->machines.host, sample);
	return err;
}

static int copy_sample(const struct perf_tool *tool, union perf_event *event,
		       struct perf_sample *sample, struct machine *machine __maybe_unused)
{
	struct nee_rewrite *rewrite = rewrite_of(tool);
	struct evsel *evsel = sample->evsel;
	uint64_t regs[NEE_MAX_REGISTERS];

	rewrite->sample_bytes += event->header.size;
	if (evsel == rewrite->states.evsel)
		return 0;
	sample->id = nee_aliases_resolve(&rewrite->aliases, sample->id);
	return edit_sample(rewrite, evsel, event->header.misc, sample,
			   nee_describe_sample(sample, evsel, regs));
}

static struct evsel *event_by_number(struct evlist *evlist, int number)
{
	struct evsel *evsel;

	evlist__for_each_entry(evlist, evsel) {
		if (evsel->core.idx == number)
			return evsel;
	}
	return NULL;
}

int nee_rewrite_add_sample(struct nee_rewrite *rewrite, const struct nee_sample *given, int cpu)
{
	static const union perf_event round = {
		.header = { PERF_RECORD_FINISHED_ROUND, 0, sizeof(struct perf_event_header) },
	};
	struct evsel *evsel = event_by_number(rewrite->session->evlist, given->event);
	struct nee_sample added = *given;
	struct perf_sample sample;
	int err;

	if (!evsel || !evsel->core.ids)
		return -EINVAL;
	perf_sample__init(&sample, /*all=*/true);
	sample.evsel = evsel__get(evsel);
	sample.pid = added.pid;
	sample.tid = added.tid;
	sample.time = added.time;
	sample.cpu = cpu;
	sample.cpumode = PERF_RECORD_MISC_USER;
	sample.id = evsel->core.id[0];
	sample.period = evsel->core.attr.sample_period;
	if (evsel__has_callchain(evsel)) {
		sample.callchain = (void *)rewrite->chain;
	} else {
		added.chain = NULL;
		added.chain_size = 0;
	}
	if (!(evsel->core.attr.sample_type & PERF_SAMPLE_RAW))
		added.raw = NULL;
	err = edit_sample(rewrite, evsel, sample.cpumode, &sample, describe_event(added, evsel));
	perf_sample__exit(&sample);
	/* A reader keeps every record in memory until it has seen the end of a round. */
	return err ?: rewrite->samples % SAMPLES_PER_ROUND ? 0 : put(rewrite, &round);
}

static int deliver_in_order(struct ordered_events *queue, struct ordered_event *event)
{
	struct perf_session *session = container_of(queue, struct perf_session, ordered_events);
	struct nee_rewrite *rewrite = rewrite_of(session->tool);

	return rewrite->ops->reached(rewrite->context, event->timestamp) ?:
		rewrite->deliver(queue, event);
}

/* perf would look for the file, to put it in its cache, in the process's mount namespace. */
static void take_as_our_file(struct machine *machine, const struct perf_sample *sample, u64 address)
{
	struct thread *thread = machine__findnew_thread(machine, sample->pid, sample->tid);
	struct addr_location location;

	addr_location__init(&location);
	if (thread && thread__find_map(thread, PERF_RECORD_MISC_USER, address, &location))
		dso__set_nsinfo(map__dso(location.map), NULL);
	addr_location__exit(&location);
	thread__put(thread);
}

void nee_rewrite_add_mapping(struct nee_rewrite *rewrite, const struct nee_mapping *mapping,
			     const void *build_id, size_t build_id_size)
{
	struct perf_sample sample = *rewrite->sample;
	struct build_id id = {};
	int err;

	sample.cpumode = PERF_RECORD_MISC_USER;
	build_id__init(&id, build_id, min_t(size_t, build_id_size, NEE_BUILD_ID_BYTES));
	err = perf_event__synthesize_mmap2_build_id(&rewrite->tool, &sample,
						    &rewrite->session->machines.host,
						    track_and_copy, sample.cpumode,
						    mapping->pid, sample.tid, mapping->start,
						    mapping->size, mapping->offset, &id,
						    PROT_READ | PROT_EXEC, MAP_PRIVATE,
						    mapping->path);
	if (err)
		rewrite->error = err;
	else if (build_id_size)
		take_as_our_file(&rewrite->session->machines.host, &sample, mapping->start);
}

static void init_tool(struct perf_tool *tool)
{
	perf_tool__init(tool, /*ordered_events=*/true);
	tool->no_warn = true;
	tool->dont_split_sample_group = true;

	tool->sample = copy_sample;
	tool->mmap = track_and_copy;
	tool->mmap2 = copy_mapping;
	tool->comm = copy_task;
	tool->fork = copy_task;
	tool->exit = copy_task;
	tool->lost = copy_loss;
	tool->lost_samples = copy_loss;
	tool->namespaces = copy_record;
	tool->cgroup = copy_record;
	tool->context_switch = copy_record;
	tool->throttle = copy_record;
	tool->unthrottle = copy_record;
	tool->ksymbol = copy_ksymbol;
	tool->bpf = copy_bpf_event;
	tool->text_poke = copy_record;
	tool->event_update = copy_event_update;
	tool->finished_round = copy_round;
	tool->finished_init = copy_end_of_start;
	tool->id_index = copy_user_record;
	tool->time_conv = copy_user_record;
	tool->thread_map = copy_user_record;
	tool->cpu_map = copy_user_record;
	tool->bpf_metadata = copy_user_record;
}

static int note_feature(struct perf_file_section *section,
			struct perf_header *header __maybe_unused, int feature,
			int fd __maybe_unused, void *data)
{
	struct nee_rewrite *rewrite = data;

	rewrite->features[feature] = *section;
	return 0;
}

/* Returns 1 if it copied the section, or 0 to have perf write it afresh. */
static int copy_feature(struct feat_copier *copier, int feature, struct feat_writer *writer)
{
	struct nee_rewrite *rewrite = container_of(copier, struct nee_rewrite, copier);
	const struct perf_file_section *section = &rewrite->features[feature];
	void *bytes;
	int err = -EIO;

	if (feature == HEADER_BUILD_ID || feature == HEADER_CMDLINE ||
	    feature == HEADER_EVENT_DESC || feature == HEADER_SAMPLE_TIME)
		return 0;

	bytes = malloc(section->size + 1);
	if (bytes && preadn(perf_data__fd(&rewrite->input), bytes, section->size,
			    section->offset) == (ssize_t)section->size)
		err = writer->write(writer, bytes, section->size);
	free(bytes);
	if (err)
		rewrite->error = err;
	return err ?: 1;
}

static int open_files(struct nee_rewrite *rewrite, const char *output)
{
	struct perf_session *session;

	symbol_conf.lazy_load_kernel_maps = true;
	sysctl__max_stack();
	session = perf_session__new(&rewrite->input, &rewrite->tool);
	if (IS_ERR(session))
		return PTR_ERR(session);
	rewrite->session = session;
	if (perf_header__has_feat(&session->header, HEADER_AUXTRACE))
		return -EOPNOTSUPP;
	if (symbol__init(&session->header.env) ||
	    perf_header__process_sections(&session->header, perf_data__fd(&rewrite->input),
					  rewrite, note_feature))
		return -EIO;
	if (nee_set_command_line(&session->header.env))
		return -ENOMEM;

	rewrite->output = fopen(output, "we");
	if (!rewrite->output)
		return -errno;
	setvbuf(rewrite->output, rewrite->buffer, _IOFBF, sizeof(rewrite->buffer));
	return fseek(rewrite->output, session->header.data_offset, SEEK_SET) ? -errno : 0;
}

struct nee_rewrite *nee_rewrite_open(const char *input, const char *output)
{
	struct nee_rewrite *rewrite = zalloc(sizeof(*rewrite));
	int err;

	if (!rewrite)
		return NULL;
	init_tool(&rewrite->tool);
	rewrite->copier.copy = copy_feature;
	rewrite->input.path = input;
	rewrite->input.mode = PERF_DATA_MODE_READ;
	/* The file is ours, whoever a shared file system says its owner is. */
	rewrite->input.force = true;

	err = open_files(rewrite, output);
	if (!err)
		return rewrite;
	nee_rewrite_close(rewrite);
	errno = -err;
	return NULL;
}

void nee_rewrite_close(struct nee_rewrite *rewrite)
{
	if (rewrite->output)
		fclose(rewrite->output);
	nee_states_close(&rewrite->states);
	perf_session__delete(rewrite->session);
	nee_aliases_exit(&rewrite->aliases);
	free(rewrite);
}

int nee_rewrite_add_aliases(struct nee_rewrite *rewrite, const struct nee_alias *list,
			    size_t count)
{
	return nee_aliases_init(&rewrite->aliases, rewrite->session->evlist, list, count);
}

int nee_rewrite_rename_event(struct nee_rewrite *rewrite, const char *from, const char *to)
{
	struct evsel *evsel = evlist__find_evsel_by_str(rewrite->session->evlist, from);

	if (!evsel)
		return -ENOENT;
	free(evsel->name);
	evsel->name = strdup(to);
	return evsel->name ? evsel->core.idx : -ENOMEM;
}

int nee_rewrite_scan_states(struct nee_rewrite *rewrite, nee_ring_visitor visit, void *context)
{
	return nee_states_scan(&rewrite->states, rewrite->session, visit, context);
}

void nee_rewrite_continue(struct nee_rewrite *rewrite, const void *records, size_t size)
{
	rewrite->earlier_records = records;
	rewrite->earlier_size = size;
}

int nee_rewrite_records(struct nee_rewrite *rewrite, const struct nee_rewrite_ops *ops,
			void *context, struct nee_rewrite_totals *totals)
{
	int err;

	rewrite->ops = ops;
	rewrite->context = context;
	rewrite->deliver = rewrite->session->ordered_events.deliver;
	rewrite->session->ordered_events.deliver = deliver_in_order;
	err = perf_session__process_events(rewrite->session);
	if (!err && !rewrite->error)
		err = ops->reached(context, UINT64_MAX);
	/* put() may have set it, which would stop any later session at once. */
	session_done = 0;
	if (!err && fflush(rewrite->output))
		err = -errno;
	totals->samples = rewrite->samples;
	totals->lost = max(rewrite->lost_by_rings, rewrite->lost_by_events);
	totals->lost -= min(rewrite->states.lost, totals->lost);
	return rewrite->error ?: err;
}

/* perf leaves out a section that it fails to write, and reports success. */
static bool dropped_a_feature(struct nee_rewrite *rewrite)
{
	struct perf_session *session = rewrite->session;

	for (int feature = 0; feature < HEADER_LAST_FEATURE; feature++) {
		if (rewrite->features[feature].size &&
		    !perf_header__has_feat(&session->header, feature))
			return true;
	}
	return !perf_header__has_feat(&session->header, HEADER_BUILD_ID) &&
	       perf_session__read_build_ids(session, /*with_hits=*/true);
}

int nee_rewrite_header(struct nee_rewrite *rewrite, bool fill_build_id_cache)
{
	struct perf_session *session = rewrite->session;
	struct machine *host = &session->machines.host;
	struct map *kernel = machine__kernel_map(host);
	struct evsel *evsel;
	int err, cause;

	nee_states_hide(&rewrite->states);
	evlist__for_each_entry(session->evlist, evsel) {
		struct perf_event_attr *attr = &evsel->core.attr;

		if (!(attr->sample_type & STACK_DUMP))
			continue;
		attr->sample_type = copied_sample_type(evsel);
		attr->sample_regs_user = 0;
		attr->sample_stack_user = 0;
		attr->exclude_callchain_user = 0;
	}
	if (kernel)
		dso__read_running_kernel_build_id(map__dso(kernel), host);
	if (!fill_build_id_cache)
		disable_buildid_cache();

	perf_header__set_feat(&session->header, HEADER_BUILD_ID);
	session->header.data_size = rewrite->written;
	err = perf_session__inject_header(session, session->evlist, fileno(rewrite->output),
					  &rewrite->copier, /*write_attrs_after_data=*/false);
	cause = -errno ?: -EIO;
	if (!err && dropped_a_feature(rewrite))
		err = cause;
	if (!err)
		perf_session__cache_build_ids(session);
	/* A network file system may find out only now that it is full. */
	if (fclose(rewrite->output) && !err)
		err = -errno;
	rewrite->output = NULL;
	return rewrite->error ?: err;
}
