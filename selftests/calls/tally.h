/* SPDX-License-Identifier: GPL-2.0 */
/* A program's own count of its calls, which it prints as "NAME CALLS" lines. */
#ifndef TALLY_H
#define TALLY_H

#include <stdio.h>

#define NOINLINE __attribute__((noinline))
#ifndef TALLY
#define TALLY(name) (name##_calls++)
#endif
#define CALL(name, call) (TALLY(name), call)
#define REPORT(name) printf("%s %ld\n", #name, name##_calls)

#endif
