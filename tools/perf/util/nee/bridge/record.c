// SPDX-License-Identifier: GPL-2.0
#include "record.h"

#include <linux/capability.h>
#include <subcmd/exec-cmd.h>

#include "builtin.h"
#include "util/cap.h"
#include "util/evsel.h"
#include "util/perf_regs.h"

/* Reaches the return address from anywhere in a prologue or a frameless leaf. */
#define STACK_TOP_BYTES 128

static struct nee_record_extras wanted;

/* Runs on each new event. evsel__config() later adds to these fields, and clears none. */
static int apply_extras(struct evsel *evsel)
{
	struct perf_event_attr *attr = &evsel->core.attr;

	attr->inherit_thread = wanted.threads_only;
	if (wanted.dump_stack_top && attr->type == wanted.probe_type) {
		attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr->sample_regs_user = arch__user_reg_mask();
		attr->sample_stack_user = STACK_TOP_BYTES;
	}
	return 0;
}

int nee_record(int argc, const char **argv, const struct nee_record_extras *extras)
{
	wanted = *extras;
	evsel__object_config(0, apply_extras, NULL);
	return cmd_record(argc, argv);
}

bool nee_may_lock_memory(void)
{
	bool used_root;

	return perf_cap__capable(CAP_IPC_LOCK, &used_root);
}

char *nee_exec_path(void)
{
	return get_argv_exec_path();
}
