/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PUBLISHERS_H
#define PUBLISHERS_H

#include <stddef.h>

#define CODE_BYTES 40

/* A way to tell tools of generated functions. `move` and `unload` may be null. */
struct publisher {
	const char *name;
	void (*load)(const void *code, const char *name);
	void (*move)(const void *from, const void *to);
	void (*unload)(const void *code);
};

const struct publisher *find_publisher(const char *name);

/* Damage for GDB's list: a loop, and an entry for what is no object. */
void tangle_list(void);
void register_garbage(size_t size);

#endif
