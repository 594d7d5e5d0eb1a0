// SPDX-License-Identifier: GPL-2.0
#include "stacks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/mman.h>
#include <linux/bitmap.h>
#include <linux/err.h>
#include <linux/kernel.h>
#include <linux/zalloc.h>

#include "util/addr_location.h"
#include "util/callchain.h"
#include "util/debug.h"
#include "util/dso.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/header.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/session.h"
#include "util/symbol.h"
#include "util/thread.h"
#include "util/tool.h"

/* All that a record has room for. */
#define MAX_DEPTH (UINT16_MAX / sizeof(u64))
#define RESIDENT_BYTES (8 << 20)

struct reader {
	struct perf_tool tool;
	struct perf_session *session;
	const struct nee_stack_ops *ops;
	void *context;
	/* perf record's own callchains have return addresses, and ours those of the calls. */
	bool has_return_addresses;
	u64 bytes_read;
	u64 bytes_released;
	/* Each loss is reported twice: by its ring once that has room, and by its event. */
	u64 lost_by_rings;
	u64 lost_by_events;
	struct nee_stack_frame frames[MAX_DEPTH];
};

bool nee_has_perf_magic(int fd)
{
	u64 magic;

	return pread(fd, &magic, sizeof(magic), 0) == sizeof(magic) && is_perf_magic(magic);
}

static bool is_within(const struct perf_file_section *section, u64 size)
{
	return section->offset <= size && section->size <= size - section->offset;
}

/* perf would read what there is of such a file, and say little. */
const char *nee_fault_of_recording(int fd)
{
	const char *truncated = "is truncated: it is shorter than its header says";
	const u64 size = lseek(fd, 0, SEEK_END);
	struct perf_file_header header = {};
	struct perf_file_section feature;
	ssize_t got = pread(fd, &header, sizeof(header), 0);
	u64 at = header.data.offset + header.data.size;

	if (!nee_has_perf_magic(fd))
		return size ? "is not a perf.data file" : "is empty";
	if (memcmp(&header.magic, "PERFILE2", sizeof(header.magic)))
		return "is from a big-endian machine, or from a perf older than Linux 3.4";
	if (header.size == sizeof(struct perf_pipe_file_header))
		return "was written to a pipe; perf inject -o FILE makes a file of it";
	if (got != sizeof(header) || !is_within(&header.attrs, size) ||
	    !is_within(&header.data, size))
		return truncated;
	if (!header.data.size)
		return "is unfinished: perf record is still writing it, or was killed";
	if (test_bit(HEADER_DIR_FORMAT, header.adds_features))
		return "is one part of a recording by perf record --threads";
	for (int left = bitmap_weight(header.adds_features, HEADER_FEAT_BITS); left; left--) {
		if (pread(fd, &feature, sizeof(feature), at) != sizeof(feature) ||
		    !is_within(&feature, size))
			return truncated;
		at += sizeof(feature);
	}
	return NULL;
}

static struct nee_stack_frame describe(struct machine *machine, struct map *map,
				       const struct symbol *symbol, u64 address)
{
	struct nee_stack_frame frame = {
		.function = symbol ? symbol->name : NULL,
		.address = address,
	};
	struct dso *dso = map ? map__dso(map) : NULL;

	if (!dso) {
		frame.in_kernel = machine__kernel_ip(machine, address);
		return frame;
	}
	frame.file = dso__long_name(dso);
	frame.debug_file = dso__symsrc_filename(dso) ?: frame.file;
	frame.address = map__rip_2objdump(map, map__dso_map_ip(map, address));
	frame.in_kernel = dso__kernel(dso) != DSO_SPACE__USER;
	return frame;
}

static size_t describe_callchain(struct reader *reader, struct thread *thread,
				 struct perf_sample *sample, struct machine *machine)
{
	struct callchain_cursor *cursor = get_tls_callchain_cursor();
	struct callchain_cursor_node *node;
	size_t depth = 0;

	if (!sample->callchain ||
	    thread__resolve_callchain(thread, cursor, sample, NULL, NULL, MAX_DEPTH))
		return 0;
	callchain_cursor_commit(cursor);
	for (; depth < MAX_DEPTH && (node = callchain_cursor_current(cursor)); depth++) {
		struct nee_stack_frame *frame = &reader->frames[depth];

		*frame = describe(machine, node->ms.map, node->ms.sym, node->ip);
		if (reader->has_return_addresses && depth && !frame[-1].in_kernel)
			frame->address--;
		callchain_cursor_advance(cursor);
	}
	return depth;
}

/* perf maps the whole file, and all that it has read would stay resident. */
static void release_pages(struct reader *reader)
{
	struct perf_session *session = reader->session;

	if (!session->one_mmap || reader->bytes_read - reader->bytes_released < RESIDENT_BYTES)
		return;
	reader->bytes_released = reader->bytes_read;
	madvise(session->one_mmap_addr,
		session->header.feat_offset - session->one_mmap_offset, MADV_DONTNEED);
}

static int read_sample(const struct perf_tool *tool, union perf_event *event,
		       struct perf_sample *sample, struct machine *machine)
{
	struct reader *reader = container_of(tool, struct reader, tool);
	struct evsel *evsel = sample->evsel;
	struct nee_stack_sample described = {
		.event = evsel__name(evsel),
		.is_clock = evsel__is_clock(evsel),
		.pid = sample->pid,
		.tid = sample->tid,
		.time = sample->time == (u64)-1 ? 0 : sample->time,
		.period = sample->period ?: 1,
		.frames = reader->frames,
	};
	struct addr_location at;
	struct thread *leader;

	addr_location__init(&at);
	if (machine__resolve(machine, &at, sample) < 0) {
		addr_location__exit(&at);
		return -ENOMEM;
	}
	leader = machine__find_thread(machine, sample->pid, sample->pid);
	described.thread = thread__comm_str(at.thread);
	described.command = thread__comm_str(leader ?: at.thread);
	described.depth = describe_callchain(reader, at.thread, sample, machine);
	if (!described.depth)
		reader->frames[described.depth++] = describe(machine, at.map, at.sym, sample->ip);
	reader->bytes_read += event->header.size;
	described.progress = min(1.0, (double)reader->bytes_read /
				 reader->session->header.data_size);
	reader->ops->sample(reader->context, &described);
	thread__put(leader);
	addr_location__exit(&at);
	release_pages(reader);
	return 0;
}

static int read_loss(const struct perf_tool *tool, union perf_event *event,
		     struct perf_sample *sample __maybe_unused,
		     struct machine *machine __maybe_unused)
{
	struct reader *reader = container_of(tool, struct reader, tool);

	if (event->header.type == PERF_RECORD_LOST)
		reader->lost_by_rings += event->lost.lost;
	else if (!(event->header.misc & PERF_RECORD_MISC_LOST_SAMPLES_BPF))
		reader->lost_by_events += event->lost_samples.lost;
	return 0;
}

static void finish(struct reader *reader, const struct perf_env *env)
{
	struct nee_recording recording = {
		.host = env->hostname,
		.arguments = env->cmdline_argv,
		.argument_count = env->cmdline_argv ? env->nr_cmdline : 0,
		.date_offset = env->clock.enabled ? env->clock.tod_ns - env->clock.clockid_ns : 0,
		.lost = max(reader->lost_by_rings, reader->lost_by_events),
	};

	reader->ops->finish(reader->context, &recording);
}

static bool is_by_nee(const struct perf_env *env)
{
	return env->cmdline_argv && env->nr_cmdline > 1 && !strcmp(env->cmdline_argv[1], "nee");
}

static int read_file(struct reader *reader, const char *path)
{
	struct perf_data data = { .path = path, .mode = PERF_DATA_MODE_READ, .force = true };
	struct perf_session *session = perf_session__new(&data, &reader->tool);
	struct perf_env *env;
	int err = -EIO;

	if (IS_ERR(session))
		return PTR_ERR(session);
	env = &session->header.env;
	reader->session = session;
	dwarf_callchain_users = evlist__combined_sample_type(session->evlist) &
				PERF_SAMPLE_STACK_USER;
	reader->has_return_addresses = !is_by_nee(env) && !dwarf_callchain_users;
	if (!symbol__init(env) && !zstd_init(&session->zstd_data, 0))
		err = perf_session__process_events(session);
	if (!err)
		finish(reader, env);
	zstd_fini(&session->zstd_data);
	perf_session__delete(session);
	return err;
}

int nee_read_stacks(const char *path, const struct nee_stack_ops *ops, void *context)
{
	struct reader *reader = zalloc(sizeof(*reader));
	int callers_verbose = verbose;
	int err;

	if (!reader)
		return -ENOMEM;
	perf_tool__init(&reader->tool, /*ordered_events=*/true);
	reader->tool.no_warn = true;
	reader->tool.ordering_requires_timestamps = true;
	reader->tool.sample = read_sample;
	reader->tool.mmap = perf_event__process_mmap;
	reader->tool.mmap2 = perf_event__process_mmap2;
	reader->tool.comm = perf_event__process_comm;
	reader->tool.fork = perf_event__process_fork;
	reader->tool.exit = perf_event__process_exit;
	reader->tool.namespaces = perf_event__process_namespaces;
	reader->tool.lost = read_loss;
	reader->tool.lost_samples = read_loss;
	reader->ops = ops;
	reader->context = context;
	symbol_conf.inline_name = false;
	symbol_conf.lazy_load_kernel_maps = false;

	/* Or else perf warns of each file that has no symbols. */
	verbose = -1;
	err = read_file(reader, path);
	verbose = callers_verbose;
	free(reader);
	return err;
}
