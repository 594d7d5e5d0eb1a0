// SPDX-License-Identifier: GPL-2.0
#include "mend.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <internal/evsel.h>
#include <linux/kernel.h>
#include <linux/time64.h>

#include "util/evlist.h"
#include "util/evsel.h"
#include "util/header.h"
#include "util/session.h"

int nee_copy_header(int fd)
{
	struct perf_file_header header;
	off_t from = 0;
	int copy;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return -1;
	copy = memfd_create("header", MFD_CLOEXEC);
	if (copy < 0 || sendfile(copy, fd, &from, header.data.offset) > 0)
		return copy;
	close(copy);
	return -1;
}

static int add_event(struct evlist *evlist, int header, u64 offset, const char *name)
{
	struct {
		struct perf_event_attr attr;
		struct perf_file_section ids;
	} entry;
	struct evsel *evsel;

	if (pread(header, &entry, sizeof(entry), offset) != sizeof(entry))
		return -EIO;
	evsel = evsel__new(&entry.attr);
	if (!evsel)
		return -ENOMEM;
	evlist__add(evlist, evsel);
	evsel->name = strdup(name);
	if (perf_evsel__alloc_id(&evsel->core, 1, entry.ids.size / sizeof(u64)))
		return -ENOMEM;
	if (pread(header, evsel->core.id, entry.ids.size, entry.ids.offset) !=
	    (ssize_t)entry.ids.size)
		return -EIO;
	evsel->core.ids = entry.ids.size / sizeof(u64);
	return 0;
}

static u64 end_of_records(int fd, u64 at, u64 size)
{
	struct perf_event_header record;

	while (pread(fd, &record, sizeof(record), at) == sizeof(record) &&
	       record.size >= sizeof(record) && record.type < PERF_RECORD_HEADER_MAX &&
	       at + record.size <= size)
		at += record.size;
	return at;
}

static u64 now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

/* Those that perf can work out now, on the same machine. */
static void choose_features(struct perf_session *session)
{
	static const int features[] = {
		HEADER_HOSTNAME, HEADER_OSRELEASE, HEADER_VERSION, HEADER_ARCH, HEADER_NRCPUS,
		HEADER_CMDLINE, HEADER_EVENT_DESC, HEADER_CLOCK_DATA,
	};
	struct perf_header *header = &session->header;
	struct evsel *evsel;

	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		perf_header__set_feat(header, features[i]);
	evlist__for_each_entry(session->evlist, evsel) {
		if (evsel->core.attr.type == PERF_TYPE_TRACEPOINT)
			perf_header__set_feat(header, HEADER_TRACING_DATA);
	}
	header->env.clock.clockid = CLOCK_MONOTONIC;
	header->env.clock.tod_ns = now(CLOCK_REALTIME);
	header->env.clock.clockid_ns = now(CLOCK_MONOTONIC);
}

int nee_mend_file(int fd, uint64_t size, int header, const char *const *names, size_t count)
{
	struct perf_session session = { .evlist = evlist__new() };
	struct perf_file_header first = {};
	int err = session.evlist ? 0 : -ENOMEM;
	u64 end;

	if (pread(header, &first, sizeof(first), 0) != sizeof(first) ||
	    first.attrs.size != count * first.attr_size)
		err = -EIO;
	for (size_t i = 0; !err && i < count; i++)
		err = add_event(session.evlist, header, first.attrs.offset + i * first.attr_size,
				names[i]);
	end = err ? 0 : end_of_records(fd, first.data.offset, size);
	if (!err && (end == first.data.offset || ftruncate(fd, end)))
		err = -EIO;
	if (!err) {
		session.header.data_offset = first.data.offset;
		session.header.data_size = end - first.data.offset;
		choose_features(&session);
		err = perf_session__write_header(&session, session.evlist, fd, /*at_exit=*/true);
	}
	evlist__put(session.evlist);
	return err;
}
