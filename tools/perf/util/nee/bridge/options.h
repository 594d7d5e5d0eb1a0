/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BRIDGE_OPTIONS_H
#define PERF_NEE_BRIDGE_OPTIONS_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NEE_EXIT_TOOL_FAILED 125

struct nee_option {
	int short_name;
	const char *long_name;
	const char *value_name; /* NULL if the option takes no value */
	const char *help;	/* NULL hides it */
	void (*seen)(void *context, const char *value);
	void *context;
};

/*
 * Runs perf's option parser, which exits after -h or a malformed option. Leaves
 * the operands in @argv and returns how many there are, or a negative errno.
 */
int nee_parse_options(int argc, const char **argv, const char *const *usage,
		      const struct nee_option *options, int nr_options, bool stop_at_operand);

#ifdef __cplusplus
}
#endif

#endif
