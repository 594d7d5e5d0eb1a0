/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SHAPES_H
#define SHAPES_H

#include <sys/sdt.h>

/* Even in a library, such data is addressed by its own symbol. */
#define HIDDEN __attribute__((visibility("hidden"), used))

/* Compiled without knowledge of its callers. */
#ifdef __clang__
#define APART __attribute__((noinline, used))
#else
#define APART __attribute__((noipa))
#endif

void other_twin(void);

#endif
