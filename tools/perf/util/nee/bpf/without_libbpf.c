// SPDX-License-Identifier: GPL-2.0
/*
 * Stands in for libbpf in a perf that is built without it, as sys_ni_syscall()
 * does for a system call. Every call fails with ENOPKG, which bpf_failure_text()
 * explains. So no object, program or map comes to exist, and the calls that need
 * one are never reached.
 */
#include <errno.h>
#include <stddef.h>

[[gnu::used]]
static long no_number(void)
{
	errno = ENOPKG;
	return -ENOPKG;
}

[[gnu::used]]
static void *no_pointer(void)
{
	errno = ENOPKG;
	return NULL;
}

#define NO_NUMBER(name) asm(".globl " #name "; .set " #name ", no_number")
#define NO_POINTER(name) asm(".globl " #name "; .set " #name ", no_pointer")

NO_NUMBER(bpf_btf_get_fd_by_id);
NO_NUMBER(bpf_btf_load);
NO_NUMBER(bpf_enable_stats);
NO_NUMBER(bpf_link__destroy);
NO_NUMBER(bpf_link_create);
NO_NUMBER(bpf_link_get_fd_by_id);
NO_NUMBER(bpf_link_get_next_id);
NO_NUMBER(bpf_map__btf_key_type_id);
NO_NUMBER(bpf_map__btf_value_type_id);
NO_NUMBER(bpf_map__fd);
NO_NUMBER(bpf_map__is_internal);
NO_NUMBER(bpf_map__key_size);
NO_NUMBER(bpf_map__map_flags);
NO_NUMBER(bpf_map__max_entries);
NO_NUMBER(bpf_map__reuse_fd);
NO_NUMBER(bpf_map__set_max_entries);
NO_NUMBER(bpf_map__set_pin_path);
NO_NUMBER(bpf_map__set_value_size);
NO_NUMBER(bpf_map__type);
NO_NUMBER(bpf_map__value_size);
NO_NUMBER(bpf_map_create);
NO_NUMBER(bpf_map_get_fd_by_id);
NO_NUMBER(bpf_map_get_next_id);
NO_NUMBER(bpf_map_get_next_key);
NO_NUMBER(bpf_map_lookup_elem);
NO_NUMBER(bpf_map_update_elem);
NO_NUMBER(bpf_obj_get);
NO_NUMBER(bpf_obj_get_info_by_fd);
NO_NUMBER(bpf_object__close);
NO_NUMBER(bpf_object__load);
NO_NUMBER(bpf_prog_bind_map);
NO_NUMBER(bpf_prog_get_fd_by_id);
NO_NUMBER(bpf_prog_get_next_id);
NO_NUMBER(bpf_prog_load);
NO_NUMBER(bpf_prog_query);
NO_NUMBER(bpf_prog_test_run_opts);
NO_NUMBER(bpf_program__autoload);
NO_NUMBER(bpf_program__expected_attach_type);
NO_NUMBER(bpf_program__fd);
NO_NUMBER(bpf_program__insn_cnt);
NO_NUMBER(bpf_program__set_expected_attach_type);
NO_NUMBER(bpf_program__set_log_buf);
NO_NUMBER(bpf_program__set_type);
NO_NUMBER(bpf_program__type);
NO_NUMBER(bpf_raw_tracepoint_open);
NO_NUMBER(bpf_task_fd_query);
NO_NUMBER(bpf_xdp_query);
NO_NUMBER(btf__add_func);
NO_NUMBER(btf__add_func_proto);
NO_NUMBER(btf__add_int);
NO_NUMBER(btf__find_by_name_kind);
NO_NUMBER(btf__free);
NO_NUMBER(btf__resolve_size);
NO_NUMBER(btf__resolve_type);
NO_NUMBER(libbpf_find_vmlinux_btf_id);
NO_NUMBER(libbpf_num_possible_cpus);
NO_NUMBER(perf_buffer__buffer_cnt);
NO_NUMBER(perf_buffer__buffer_fd);
NO_NUMBER(perf_buffer__consume);
NO_NUMBER(perf_buffer__free);
NO_NUMBER(ring_buffer__consume);
NO_NUMBER(ring_buffer__free);

NO_POINTER(bpf_map__name);
NO_POINTER(bpf_map__pin_path);
NO_POINTER(bpf_object__btf);
NO_POINTER(bpf_object__find_map_by_name);
NO_POINTER(bpf_object__next_map);
NO_POINTER(bpf_object__next_program);
NO_POINTER(bpf_object__open_file);
NO_POINTER(bpf_program__attach);
NO_POINTER(bpf_program__insns);
NO_POINTER(bpf_program__name);
NO_POINTER(bpf_program__section_name);
NO_POINTER(btf__load_from_kernel_by_id_split);
NO_POINTER(btf__name_by_offset);
NO_POINTER(btf__new);
NO_POINTER(btf__new_empty);
NO_POINTER(btf__parse_raw);
NO_POINTER(btf__raw_data);
NO_POINTER(btf__type_by_id);
NO_POINTER(libbpf_bpf_attach_type_str);
NO_POINTER(libbpf_bpf_prog_type_str);
NO_POINTER(libbpf_set_print);
NO_POINTER(perf_buffer__new_raw);
NO_POINTER(ring_buffer__new);
