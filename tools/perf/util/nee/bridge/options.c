// SPDX-License-Identifier: GPL-2.0
#include "options.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <linux/compiler.h>
#include <subcmd/parse-options.h>

#define SUBCMD_USAGE_STATUS 129

static bool parsing;

/* The parser's own status would read as a workload that died of SIGHUP. */
static void replace_usage_status(int status, void *unused __maybe_unused)
{
	if (parsing && status == SUBCMD_USAGE_STATUS)
		_exit(NEE_EXIT_TOOL_FAILED);
}

static int option_seen(const struct option *option, const char *value, int unset __maybe_unused)
{
	const struct nee_option *ours = option->data;

	ours->seen(ours->context, value);
	return 0;
}

int nee_parse_options(int argc, const char **argv, const char *const *usage,
		      const struct nee_option *options, int nr_options, bool stop_at_operand)
{
	/* The entry past the last stays zero, which is OPTION_END. */
	struct option *table = calloc(nr_options + 1, sizeof(*table));

	if (!table)
		return -ENOMEM;
	for (int i = 0; i < nr_options; i++) {
		table[i] = (struct option) {
			.type = OPTION_CALLBACK,
			.short_name = options[i].short_name,
			.long_name = options[i].long_name,
			.argh = options[i].value_name,
			.help = options[i].help,
			.flags = PARSE_OPT_NONEG | (options[i].value_name ? 0 : PARSE_OPT_NOARG) |
				 (options[i].help ? 0 : PARSE_OPT_HIDDEN),
			.callback = option_seen,
			.data = (void *)&options[i],
		};
	}
	on_exit(replace_usage_status, NULL);
	parsing = true;
	argc = parse_options(argc, argv, table, usage,
			     stop_at_operand ? PARSE_OPT_STOP_AT_NON_OPTION : 0);
	parsing = false;
	free(table);
	return argc;
}
