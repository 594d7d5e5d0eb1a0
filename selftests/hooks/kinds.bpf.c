// SPDX-License-Identifier: GPL-2.0
/* A program on each kind of attach point. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

SEC("tracepoint/syscalls/sys_enter_openat") int on_tracepoint(void *context) { return 0; }
SEC("tracepoint/syscalls/sys_enter_read") int on_event_by_ioctl(void *context) { return 0; }
SEC("raw_tracepoint/sched_process_exec") int on_raw_tracepoint(void *context) { return 0; }
SEC("kprobe/vfs_mkdir") int on_kprobe(void *context) { return 0; }
SEC("kretprobe/vfs_mkdir") int on_kretprobe(void *context) { return 0; }
SEC("fentry/vfs_rmdir") int on_fentry(void *context) { return 0; }
SEC("lsm/inode_mkdir") int on_lsm(void *context) { return 0; }
SEC("tracepoint") int on_nothing(void *context) { return 0; }

char LICENSE[] SEC("license") = "GPL";
