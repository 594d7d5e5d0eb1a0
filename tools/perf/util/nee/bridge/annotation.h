/* SPDX-License-Identifier: GPL-2.0 */
/* What perf annotate knows of a BPF function, and where its listing goes. */
#ifndef PERF_NEE_BRIDGE_ANNOTATION_H
#define PERF_NEE_BRIDGE_ANNOTATION_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct annotate_args;
struct bpf_prog_info;

struct nee_bpf_function {
	const struct bpf_prog_info *program; /* with its arrays, as recorded */
	uint32_t index;			     /* among the program's functions */
	const void *btf;		     /* NULL if none was recorded */
	size_t btf_size;
};

/* Those that return an int return zero, a positive errno, or an error of perf annotate's. */
int nee_annotation_function(struct annotate_args *args, struct nee_bpf_function *function);
int nee_annotation_add_source(struct annotate_args *args, const char *text, int line_number);
int nee_annotation_add_instruction(struct annotate_args *args, const char *text, uint64_t offset);

/* The kernel function at that address, or NULL. */
const char *nee_annotation_symbol(struct annotate_args *args, uint64_t address);

/* perf calls this where it lacks libbfd. It is in bpf/annotate.cpp. */
int nee_disassemble_bpf(struct annotate_args *args);

#ifdef __cplusplus
}
#endif

#endif
