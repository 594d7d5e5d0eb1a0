/* SPDX-License-Identifier: GPL-2.0 */
/* The command line in a recording's header, by which a reader knows that perf nee made it. */
#ifndef PERF_NEE_BRIDGE_COMMAND_LINE_H
#define PERF_NEE_BRIDGE_COMMAND_LINE_H

#ifdef __cplusplus
extern "C" {
#endif

struct perf_env;

/* Call it before options are parsed, which reorders the arguments. */
void nee_note_command_line(int argc, const char **argv);

/* Puts that command line in a header that is about to be written. Returns zero or -ENOMEM. */
int nee_set_command_line(struct perf_env *env);

#ifdef __cplusplus
}
#endif

#endif
