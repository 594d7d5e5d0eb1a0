// SPDX-License-Identifier: GPL-2.0
#include "annotation.h"

#include <errno.h>

#include "util/annotate.h"
#include "util/bpf-event.h"
#include "util/bpf-utils.h"
#include "util/disasm.h"
#include "util/dso.h"
#include "util/env.h"
#include "util/machine.h"
#include "util/map.h"
#include "util/maps.h"
#include "util/symbol.h"
#include "util/thread.h"

int nee_annotation_function(struct annotate_args *args, struct nee_bpf_function *function)
{
	struct dso_bpf_prog *program = dso__bpf_prog(map__dso(args->ms->map));
	struct bpf_prog_info_node *node = perf_env__find_bpf_prog_info(program->env, program->id);
	struct btf_node *btf;

	if (!node)
		return SYMBOL_ANNOTATE_ERRNO__BPF_INVALID_FILE;
	function->program = &node->info_linear->info;
	function->index = program->sub_id;
	if (function->index >= function->program->nr_jited_ksyms ||
	    function->index >= function->program->nr_jited_func_lens)
		return SYMBOL_ANNOTATE_ERRNO__BPF_INVALID_FILE;

	btf = perf_env__find_btf(program->env, function->program->btf_id);
	function->btf = btf ? btf->data : NULL;
	function->btf_size = btf ? btf->data_size : 0;
	return 0;
}

static int add_line(struct annotate_args *args, const char *text, s64 offset, int line_number)
{
	struct annotate_args request = *args;
	struct disasm_line *line;

	request.offset = offset;
	request.line = (char *)text; /* only copied */
	request.line_nr = line_number;
	line = disasm_line__new(&request);
	if (line)
		annotation_line__add(&line->al, &symbol__annotation(args->ms->sym)->src->source);
	return line ? 0 : ENOMEM;
}

int nee_annotation_add_source(struct annotate_args *args, const char *text, int line_number)
{
	return annotate_opts.annotate_src ? add_line(args, text, -1, line_number) : 0;
}

int nee_annotation_add_instruction(struct annotate_args *args, const char *text, uint64_t offset)
{
	return add_line(args, text, offset, 0);
}

const char *nee_annotation_symbol(struct annotate_args *args, uint64_t address)
{
	struct machine *machine = maps__machine(thread__maps(args->ms->thread));
	struct symbol *symbol = maps__find_symbol(machine__kernel_maps(machine), address, NULL);

	return symbol ? symbol->name : NULL;
}
