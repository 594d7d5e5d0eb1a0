// SPDX-License-Identifier: GPL-2.0
#include "record.h"

#include <elf.h>
#include <internal/lib.h>
#include <linux/capability.h>

#include "builtin.h"
#include "opened_events.h"
#include "util/cap.h"
#include "util/debug.h"
#include "util/event.h"
#include "util/evlist.h"
#include "util/evsel.h"
#include "util/perf_regs.h"
#include "util/util.h"

static struct nee_record_extras wanted;

/* Probes either have a PMU to themselves, or all use one software event. */
static bool is_probe(const struct perf_event_attr *attr)
{
	return attr->type == wanted.probe.type &&
	       (attr->type != PERF_TYPE_SOFTWARE || attr->config == wanted.probe.config);
}

/* Runs on each new event. evsel__config() later adds to these fields, and clears none. */
static int apply_extras(struct evsel *evsel)
{
	struct perf_event_attr *attr = &evsel->core.attr;

	nee_note_event(evsel);
	/* perf's probes for missing features open the event before it sets inherit. */
	attr->inherit = wanted.threads_only;
	attr->inherit_thread = wanted.threads_only;
	/* Later kernels refuse a callchain that might show them to an ordinary user. */
	attr->exclude_callchain_kernel = !perf_event_paranoid_check(1);
	if (wanted.enclave_states && attr->type == wanted.state.type &&
	    attr->config == wanted.state.config) {
		attr->sample_type |= PERF_SAMPLE_RAW;
		/* It is on before the others and off after them, so it misses no sample. */
		evsel->immediate = true;
		return 0;
	}
	if (wanted.exit_registers) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER;
		attr->sample_regs_user = wanted.exit_registers;
	}
	if (wanted.arguments && is_probe(attr))
		attr->sample_type |= PERF_SAMPLE_RAW;
	if (wanted.stack_bytes) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = perf_user_reg_mask(EM_X86_64);
		attr->sample_stack_user = wanted.stack_bytes;
	}
	return 0;
}

int nee_record(int argc, const char **argv, const struct nee_record_extras *extras)
{
	wanted = *extras;
	evsel__object_config(0, apply_extras, NULL);
	return cmd_record(argc, argv);
}

uint64_t nee_ring_bytes(const char *text)
{
	int was_verbose = verbose;
	unsigned int pages = 0;

	/* perf record itself will say that it has rounded the size, or what is wrong with it. */
	verbose = -1;
	__evlist__parse_mmap_pages(&pages, text);
	verbose = was_verbose;
	return (uint64_t)pages * page_size;
}

uint32_t nee_callchain_frames(void)
{
	return sysctl__max_stack();
}

bool nee_may_lock_memory(void)
{
	return perf_cap__capable(CAP_IPC_LOCK);
}
