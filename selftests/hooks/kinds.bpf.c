// SPDX-License-Identifier: GPL-2.0
/* A program on each kind of attach point. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define PROGRAM(name, section) SEC(section) int name(void *context) { return 0; }

PROGRAM(on_tracepoint, "tracepoint/syscalls/sys_enter_openat")
PROGRAM(on_event_by_ioctl, "tracepoint/syscalls/sys_enter_read")
PROGRAM(on_raw_tracepoint, "raw_tracepoint/sched_process_exec")
PROGRAM(on_kprobe, "kprobe/vfs_mkdir")
PROGRAM(on_kretprobe, "kretprobe/vfs_mkdir")
PROGRAM(on_fentry, "fentry/vfs_rmdir")
PROGRAM(on_lsm, "lsm/inode_mkdir")
PROGRAM(on_nothing, "tracepoint")

char LICENSE[] SEC("license") = "GPL";
