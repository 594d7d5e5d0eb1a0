// SPDX-License-Identifier: GPL-2.0
#include "command_line.h"

#include <errno.h>
#include <linux/zalloc.h>

#include "util/env.h"

static struct perf_env noted;

void nee_note_command_line(int argc, const char **argv)
{
	perf_env__set_cmdline(&noted, argc, argv);
}

int nee_set_command_line(struct perf_env *env)
{
	if (!noted.cmdline_argv)
		return -ENOMEM;
	zfree(&env->cmdline_argv);
	return perf_env__set_cmdline(env, noted.nr_cmdline, noted.cmdline_argv);
}
