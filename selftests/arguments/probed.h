/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PROBED_H
#define PROBED_H

/* A weak function could be replaced, so no compiler changes or drops a call of it. */
#define PROBED	__attribute__((noinline, weak))
/* This one it may take apart. */
#define LOCAL	__attribute__((noinline))

#ifdef __cplusplus
extern "C"
#endif
void exercise(void);

#endif
