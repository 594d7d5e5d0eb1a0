/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Lightweight flexible probes: breakpoints keyed by an address in a process.
 * See Documentation/trace/lwfp.rst.
 *
 * Every event of the "lwfp" PMU names a probe set, and counts when its task
 * reaches one of the set's sites. A set lives as long as any of its events.
 * Its sites are followed into forked children if the event that created it had
 * inherit set and inherit_thread clear, and are removed from them otherwise.
 *
 * A request starts with its size. The kernel takes any size that the struct has
 * ever had, or a longer one whose extra bytes are zero (E2BIG otherwise). Other
 * sizes, unknown flags and non-zero reserved fields give EINVAL.
 *
 * Whatever names a process needs PTRACE_MODE_ATTACH_REALCREDS over it at the
 * time of the call (EACCES), and the process must be alive (ESRCH) and 64-bit
 * (EMEDIUMTYPE). To use or share a set, the caller must be the user who created
 * it, with no fewer capabilities, or have CAP_SYS_PTRACE (EACCES). To give a set
 * a filter or a BPF program, each process that has its sites must still be
 * dumpable, or the caller must have CAP_SYS_PTRACE over it (EACCES).
 *
 * A request or flag whose option is not built into the kernel gives EOPNOTSUPP.
 */
#ifndef _UAPI_LINUX_LWFP_H
#define _UAPI_LINUX_LWFP_H

#include <linux/ioctl.h>
#include <linux/types.h>

/*
 * perf_event_attr takes one of four forms.
 *
 *   new set	 config = 0, config1 = 0
 *   shared set	 config = LWFP_CONFIG_SHARE | fd << LWFP_CONFIG_FD_SHIFT, where
 *		 fd is another lwfp event of the calling process
 *   one address config1 = the address. The set is fixed: of the requests below
 *		 only LWFP_IOC_INFO and LWFP_IOC_LIST apply. With a comparison in
 *		 config, a hit counts if "(reg & config3) cmp config2" holds,
 *		 unsigned; a config3 of zero stands for all ones.
 *   enclave	 config = enum lwfp_source << LWFP_CONFIG_SOURCE_SHIFT. The event
 *		 has no set, and takes none of the requests.
 */
#define LWFP_CONFIG_MARKER	(1ULL << 0)	/* as LWFP_SITE_MARKER */
#define LWFP_CONFIG_SHARE	(1ULL << 1)
#define LWFP_CONFIG_SOURCE_SHIFT 4		/* enum lwfp_source */
#define LWFP_CONFIG_SOURCE_MASK	(0xfULL << LWFP_CONFIG_SOURCE_SHIFT)
#define LWFP_CONFIG_CMP_SHIFT	8		/* enum lwfp_cmp */
#define LWFP_CONFIG_CMP_MASK	(0x7ULL << LWFP_CONFIG_CMP_SHIFT)
#define LWFP_CONFIG_REG_SHIFT	16		/* as for LWFP_OP_REG */
#define LWFP_CONFIG_REG_MASK	(0xffULL << LWFP_CONFIG_REG_SHIFT)
#define LWFP_CONFIG_FD_SHIFT	32
#define LWFP_CONFIG_FD_MASK	(0xffffffffULL << LWFP_CONFIG_FD_SHIFT)

enum lwfp_source {
	LWFP_SOURCE_SITES	  = 0,
	LWFP_SOURCE_AEX		  = 1,	/* asynchronous exits from any enclave */
	LWFP_SOURCE_EPC_FAULT	  = 2,	/* evicted enclave pages that were brought back */
	LWFP_SOURCE_ENCLAVE_STATE = 3,	/* see struct lwfp_enclave_state */
	LWFP_SOURCE_OPT_IN	  = 4,	/* see below */
};

/*
 * Hardware counters stop in an enclave unless its threads have opted in. While an
 * event of LWFP_SOURCE_OPT_IN is open, those of every debug enclave have: each that
 * its task mapped when it was opened, and each that the task or an heir of the event
 * initializes while it is enabled. It counts the enclaves for which that failed,
 * such as production ones.
 */

enum lwfp_cmp {
	LWFP_CMP_NONE	= 0,
	LWFP_CMP_EQ	= 1,
	LWFP_CMP_NE	= 2,
	LWFP_CMP_LT	= 3,
	LWFP_CMP_LE	= 4,
	LWFP_CMP_GT	= 5,
	LWFP_CMP_GE	= 6,
};

/* The runtime put a breakpoint here itself: count it, skip it and leave it. */
#define LWFP_SITE_MARKER	(1U << 0)
/* Give LWFP_NOTICE_SITE to the watches that were opened on this set. */
#define LWFP_SITE_HOLD		(1U << 1)

/**
 * struct lwfp_site - one address of a set, in one process
 * @addr:	the first byte of an instruction
 * @cookie:	the caller's own; LWFP_IOC_LIST returns it, wherever the site
 *		has been moved or forked to
 * @flags:	LWFP_SITE_*
 * @status:	out: zero, or one of the errors below, negated
 * @semaphore:	zero, or the address of a 16-bit counter that is one higher for
 *		as long as the site lasts. If it lies in the site's own file and
 *		is not writable yet, it is raised as soon as it is mapped so.
 * @program:	zero, or a result of LWFP_IOC_ADD_PROGRAM
 * @reserved:	zero
 *
 * EINVAL	unknown flags or program, or a misaligned semaphore
 * ENXIO	the semaphore is not in private, writable memory
 * ENOMEM	the kernel is short of memory
 * EFAULT	the instruction is not mapped, or cannot be read
 * ENOEXEC	the mapping is not executable
 * EROFS	the mapping is shared, or cannot take a private write
 * EBUSY	someone else's breakpoint is there
 * ENOMSG	the site is flagged as a marker, and no breakpoint is there
 * EILSEQ	the bytes are not an instruction
 * EOPNOTSUPP	the instruction cannot be displaced, or in an enclave emulated
 * EPERM	it is in a production enclave
 * EADDRINUSE	the instruction overlaps that of a site at another address
 * EEXIST	the set has this site already
 * EMLINK	LWFP_MAX_SETS_AT_ADDR other sets have it
 * ERANGE	no address within the instruction's reach is free for its slot
 * ENOSPC	the user has kernel.lwfp_max_sites sites already
 * ENOENT	on removal: the set has no such site
 */
struct lwfp_site {
	__u64 addr;
	__u64 cookie;
	__u32 flags;
	__s32 status;
	__u64 semaphore;
	__u32 program;
	__u32 reserved;
};

/**
 * struct lwfp_sites - the argument of LWFP_IOC_ADD, _REMOVE and _LIST
 * @size:	sizeof(struct lwfp_sites)
 * @flags:	zero
 * @pid:	any thread of the process
 * @nr:		elements in @sites, at most LWFP_MAX_BATCH (E2BIG)
 * @site_size:	sizeof(struct lwfp_site)
 * @reserved:	zero
 * @sites:	the address of the array
 *
 * ADD and REMOVE set the status of every element and return how many succeeded.
 * Both have taken effect on all CPUs by then. LIST first checks each site of
 * the set in that process, and retires those whose code has been replaced. It
 * returns how many are left, and stores the first @nr in address order, with
 * those in enclaves last.
 *
 * A site in an enclave belongs to the enclave. It is there for every process
 * that maps the enclave, and ends when the enclave does.
 */
struct lwfp_sites {
	__u32 size;
	__u32 flags;
	__s32 pid;
	__u32 nr;
	__u32 site_size;
	__u32 reserved;
	__u64 sites;
};

#define LWFP_MAX_BATCH		(1U << 20)
#define LWFP_MAX_SETS_AT_ADDR	1024

/**
 * struct lwfp_info - what has become of a set's sites, in all processes
 * @size:	sizeof(struct lwfp_info)
 * @flags:	zero
 * @live:	sites now
 * @redecoded:	times that an instruction changed behind the breakpoint and its
 *		site was kept
 * @overwritten: sites retired because their code was replaced; calls may have
 *		been missed since it was
 * @unmapped:	sites that ended with their mapping, at munmap but not at exec
 *		or exit
 * @failed:	sites retired, or left out of a child, for want of memory,
 *		address space or quota; and marks that were lost
 * @unreadable:	hits that were not counted, because a condition of their site's
 *		program needed memory that could not be read
 * @dropped:	hits that were not counted, because a BPF program returned zero
 * @yielded:	sites retired because a uprobe was put on their instruction. For
 *		a caller whose struct ends at @dropped, they are in @overwritten.
 * @copied:	copies of a site's breakpoint that the program ran at another
 *		address. Each was taken out, and calls of the copy do not count.
 * @revived:	those of @unmapped that went on, because a copy of their code,
 *		breakpoint included, took the original's place. None missed a hit.
 */
struct lwfp_info {
	__u32 size;
	__u32 flags;
	__u64 live;
	__u64 redecoded;
	__u64 overwritten;
	__u64 unmapped;
	__u64 failed;
	__u64 unreadable;
	__u64 dropped;
	__u64 yielded;
	__u64 copied;
	__u64 revived;
};

#define LWFP_INFO_SIZE_VER0	64	/* up to and including dropped */

/*
 * A filter is a program in postfix order over a stack of 64-bit values. It must
 * leave exactly one, and the hit counts unless that is zero. Comparisons and
 * logical operators give 0 or 1, shifts use the low six bits of their count,
 * and in "a b op", a is the left operand.
 *
 * A site's program runs after its set's filter, and has more operations. It is a
 * list of statements, each of which starts and ends with an empty stack. A value
 * that depends on unreadable memory is unknown, unless it is the right operand
 * of a logical operator whose left one decides.
 *
 * Marks let one site of a set tell another that it has just been passed: a jump
 * back to a function's first instruction, say, so that this is not taken for a
 * call. A mark is a non-zero key that belongs to the set and the process. A
 * program has at most one LWFP_OP_MARK and one LWFP_OP_UNMARK (E2BIG). Those that
 * it reaches take effect once it ends, whether or not the hit counts, the
 * unmarking first. A set has room for about a thousand; after that some are lost.
 */
enum lwfp_op {
	LWFP_OP_CONST	= 0,	/* push imm */
	LWFP_OP_REG	= 1,	/* push register imm: a general one, ip or flags,
				 * numbered as in asm/perf_regs.h
				 */
	LWFP_OP_ZEXT	= 2,	/* keep the low imm bits: 8, 16 or 32 */
	LWFP_OP_SEXT	= 3,	/* the same, and extend their sign */
	LWFP_OP_NEG	= 4,
	LWFP_OP_NOT	= 5,
	LWFP_OP_LNOT	= 6,
	LWFP_OP_ADD	= 7,
	LWFP_OP_SUB	= 8,
	LWFP_OP_MUL	= 9,
	LWFP_OP_AND	= 10,
	LWFP_OP_OR	= 11,
	LWFP_OP_XOR	= 12,
	LWFP_OP_SHL	= 13,
	LWFP_OP_SHR	= 14,
	LWFP_OP_SAR	= 15,
	LWFP_OP_LAND	= 16,
	LWFP_OP_LOR	= 17,
	LWFP_OP_EQ	= 18,
	LWFP_OP_NE	= 19,
	LWFP_OP_LT	= 20,
	LWFP_OP_LE	= 21,
	LWFP_OP_GT	= 22,
	LWFP_OP_GE	= 23,
	LWFP_OP_SLT	= 24,
	LWFP_OP_SLE	= 25,
	LWFP_OP_SGT	= 26,
	LWFP_OP_SGE	= 27,

	/* Only in a site's program */
	LWFP_OP_LOAD	= 28,	/* an address becomes the imm bytes there: 1, 2, 4 or 8 */
	LWFP_OP_VECTOR	= 29,	/* push the low 64 bits of %xmm<imm> */
	LWFP_OP_SEGMENT	= 30,	/* push the base of %fs, or if imm is 1, of %gs */

	/* These end a statement */
	LWFP_OP_REQUIRE	    = 31,	/* the hit counts only if this is not zero */
	LWFP_OP_EMIT	    = 32,	/* the next value of struct lwfp_hit */
	LWFP_OP_EMIT_STRING = 33,	/* up to imm bytes from an address, before a NUL */
	LWFP_OP_EMIT_BYTES  = 34,	/* up to imm bytes, from an address and a length */

	/* Only in a site's program; each pops a key */
	LWFP_OP_MARK	= 35,	/* set its mark unless it is zero, and push 0 */
	LWFP_OP_UNMARK	= 36,	/* clear its mark, and push 1 if it was set or else 0 */
};

struct lwfp_filter_insn {
	__u32 op;
	__u32 reserved;
	__u64 imm;	/* zero where the operation takes none */
};

#define LWFP_FILTER_MAX_INSNS	256
#define LWFP_FILTER_MAX_DEPTH	32
#define LWFP_MAX_VALUES		32
#define LWFP_MAX_HIT_SIZE	8192

/**
 * struct lwfp_hit - the PERF_SAMPLE_RAW of a site that has a program
 * @cookie:	the site's
 * @nr:		values
 * @faults:	a bit for each value that is unknown, and so zero
 * @values:	one for each statement that emits. For a string or bytes, the low
 *		half is their offset from @cookie, and the high half their length.
 */
struct lwfp_hit {
	__u64 cookie;
	__u32 nr;
	__u32 faults;
	__u64 values[];
};

/**
 * struct lwfp_filter - the argument of LWFP_IOC_SET_FILTER and _ADD_PROGRAM
 * @size:	sizeof(struct lwfp_filter)
 * @flags:	zero
 * @nr:		instructions; none removes the set's filter
 * @reserved:	zero
 * @insns:	the address of an array of struct lwfp_filter_insn
 *
 * A malformed program gives EINVAL, and one past a limit E2BIG. ADD_PROGRAM
 * returns a positive number for any of the set's sites to use. The program lasts
 * as long as the set, and counts as a site for each 256 bytes or so (ENOSPC).
 */
struct lwfp_filter {
	__u32 size;
	__u32 flags;
	__u32 nr;
	__u32 reserved;
	__u64 insns;
};

/**
 * struct lwfp_bpf - the argument of LWFP_IOC_ATTACH_BPF
 * @size:	sizeof(struct lwfp_bpf)
 * @flags:	zero
 * @prog_fd:	a BPF_PROG_TYPE_KPROBE program that has no expected attach type,
 *		does not sleep and overrides no return value (EINVAL)
 * @reserved:	zero
 * @cookie:	for bpf_get_attach_cookie()
 *
 * For as long as the set lasts, the program runs at each hit that passes the
 * set's filter and the site's conditions, whether or not an event is enabled. If
 * any of a set's programs returns zero, the hit is neither counted nor sampled.
 * A set takes LWFP_MAX_BPF_PROGRAMS (E2BIG), each once (EEXIST), and none without
 * CONFIG_BPF_EVENTS (EOPNOTSUPP).
 *
 * The context is a struct pt_regs, which in an enclave is the enclave's. After
 * it, for bpf_probe_read_kernel(), come a __u64 and that many bytes of struct
 * lwfp_hit, which has no values if the site has no program.
 */
struct lwfp_bpf {
	__u32 size;
	__u32 flags;
	__s32 prog_fd;
	__u32 reserved;
	__u64 cookie;
};

#define LWFP_MAX_BPF_PROGRAMS	64

/**
 * struct lwfp_read - the argument of LWFP_IOC_READ
 * @size:	sizeof(struct lwfp_read)
 * @flags:	zero
 * @pid:	any thread of the process
 * @len:	bytes to read, at most INT_MAX
 * @addr:	where to read in the process
 * @buf:	the address of the caller's buffer
 *
 * Reads memory as it would be without any set's breakpoints. Returns the bytes
 * read, which stop at the first unreadable page, or EFAULT if there are none.
 * A debug enclave can be read; a production one gives EPERM.
 */
struct lwfp_read {
	__u32 size;
	__u32 flags;
	__s32 pid;
	__u32 len;
	__u64 addr;
	__u64 buf;
};

enum lwfp_notice_type {
	LWFP_NOTICE_LOST = 0,	/* notices went unanswered, or if pid is set, the
				 * watch could not follow that process's exec;
				 * no thread is held
				 */
	LWFP_NOTICE_EXEC = 1,	/* before the new program's first instruction */
	LWFP_NOTICE_MAP	 = 2,	/* before mmap, mprotect or mremap of code returns,
				 * or the request that initializes an enclave
				 */
	LWFP_NOTICE_FORK = 3,	/* before the first instruction of a child that
				 * has an address space of its own
				 */
	LWFP_NOTICE_EXIT = 4,	/* the last thread is exiting, other than by
				 * SIGKILL; memory is intact
				 */
	LWFP_NOTICE_SITE = 5,	/* before the instruction at an LWFP_SITE_HOLD */
};

/* Watch descendants too, those of vfork included. */
#define LWFP_WATCH_INHERIT	(1U << 0)

/**
 * struct lwfp_watch - the argument of LWFP_IOC_WATCH
 * @size:	sizeof(struct lwfp_watch)
 * @flags:	LWFP_WATCH_*
 * @pid:	any thread of the process
 * @notices:	1 << LWFP_NOTICE_* for each kind that is wanted; LOST always is
 * @timeout_ms:	the longest hold, from 1 to LWFP_MAX_HOLD_MS
 * @reserved:	zero
 *
 * Returns a close-on-exec descriptor, independent of the event, that can be
 * polled and read for one struct lwfp_notice at a time. The thread that caused
 * a notice waits until LWFP_IOC_RELEASE, the timeout, the descriptor's close or
 * SIGKILL. All watches get a notice at once, so their timeouts do not add up.
 * After a timeout no thread is held until LWFP_NOTICE_LOST has been read. A watch
 * does not follow an exec that leaves the process non-dumpable, gives it
 * privileges that the caller lacks, or that a security module would not let the
 * caller trace; it gets LWFP_NOTICE_LOST for that process.
 */
struct lwfp_watch {
	__u32 size;
	__u32 flags;
	__s32 pid;
	__u32 notices;
	__u32 timeout_ms;
	__u32 reserved;
};

#define LWFP_MAX_HOLD_MS	600000

/**
 * struct lwfp_notice - what read() returns from a watch
 * @size:	sizeof(struct lwfp_notice); a shorter buffer gives EINVAL
 * @type:	enum lwfp_notice_type
 * @id:		for LWFP_IOC_RELEASE
 * @pid:	the process, in the reader's pid namespace
 * @tid:	the thread that is held
 * @parent:	FORK: the process whose memory and sites were copied
 * @reserved:	zero
 * @addr:	MAP: the start of a range that covers the new code; SITE: the site
 * @len:	MAP: its length; SITE: the bytes of struct lwfp_hit that follow the
 *		first @size, if the site has a program, as far as the buffer goes
 */
struct lwfp_notice {
	__u32 size;
	__u32 type;
	__u64 id;
	__s32 pid;
	__s32 tid;
	__s32 parent;
	__u32 reserved;
	__u64 addr;
	__u64 len;
};

#define LWFP_ENCLAVE_DEBUG		(1U << 0)
#define LWFP_ENCLAVE_INITIALIZED	(1U << 1)

/**
 * struct lwfp_enclave_info - an enclave that a process maps
 * @base:	its first address, which need not be mapped
 * @len:	its size
 * @flags:	LWFP_ENCLAVE_*
 * @threads:	its TCS pages
 * @ssa_frame_pages: the size of each of its SSA frames
 * @reserved:	zero
 */
struct lwfp_enclave_info {
	__u64 base;
	__u64 len;
	__u32 flags;
	__u32 threads;
	__u32 ssa_frame_pages;
	__u32 reserved;
};

/**
 * struct lwfp_enclaves - the argument of LWFP_IOC_ENCLAVES
 * @size:	sizeof(struct lwfp_enclaves)
 * @flags:	zero
 * @pid:	any thread of the process
 * @nr:		elements in @enclaves
 * @info_size:	sizeof(struct lwfp_enclave_info)
 * @reserved:	zero
 * @enclaves:	the address of the array
 * @evictions:	out: pages evicted from the enclaves of this address space,
 *		past ones too, since it was first named to LWFP or began while
 *		watched
 *
 * Returns how many enclaves the process maps, and stores the first @nr.
 */
struct lwfp_enclaves {
	__u32 size;
	__u32 flags;
	__s32 pid;
	__u32 nr;
	__u32 info_size;
	__u32 reserved;
	__u64 enclaves;
	__u64 evictions;
};

#define LWFP_MAX_ENCLAVE_STACK	61440
#define LWFP_MAX_ENCLAVE_FRAMES	8
#define LWFP_MAX_OTHER_STACKS	4
#define LWFP_OTHER_STACK	0xffffffff

/**
 * struct lwfp_enclave_state - the PERF_SAMPLE_RAW of LWFP_SOURCE_ENCLAVE_STATE
 * @size:	sizeof(struct lwfp_enclave_state); the stack follows
 * @status:	zero, or negated: EPERM for a production enclave, ENOENT if the
 *		thread was in none after all, or why its state could not be read
 * @base:	of the enclave, or zero
 * @frame:	which SSA frame this is
 * @stack_len:	bytes of stack, from the stack pointer up
 * @regs:	numbered as in asm/perf_regs.h; zero unless @status is
 *
 * A thread leaves its enclave before the kernel sees it, so a sample of any event
 * has the host's registers: ax is 3, cx equals ip, and bx is a TCS. If the thread
 * has an event of this source, the enclave's side of all such samples follows,
 * before the thread runs again. There is a sample for each SSA frame in use, up
 * to LWFP_MAX_ENCLAVE_FRAMES, from the one that was running down to frame zero.
 * Their ip is the host's ip in the samples that they follow.
 *
 * The sample of a site in an enclave has the enclave's ip, addr and REGS_INTR. Its
 * REGS_USER, STACK_USER and CALLCHAIN are the host's, as in any other sample.
 *
 * config2 is the most stack to read, up to LWFP_MAX_ENCLAVE_STACK. The event
 * cannot sample a callchain, a user stack, AUX data or its group's counts.
 *
 * A library OS runs system calls and handlers on stacks of its own, and saves the
 * registers there. config3 is how many other stacks to read for a frame, up to
 * LWFP_MAX_OTHER_STACKS, where saved registers seem to lead to them. Each comes
 * before that frame's sample, with LWFP_OTHER_STACK as @frame and only sp in @regs.
 */
struct lwfp_enclave_state {
	__u32 size;
	__s32 status;
	__u64 base;
	__u32 frame;
	__u32 stack_len;
	__u64 regs[24];
};

/* The structs can grow, so their sizes are not part of these numbers. */
#define LWFP_IOC_TYPE		'$'
#define LWFP_IOC_BASE		0x80

/* On an event's descriptor */
#define LWFP_IOC_ADD		_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 0)
#define LWFP_IOC_REMOVE		_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 1)
#define LWFP_IOC_LIST		_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 2)
#define LWFP_IOC_INFO		_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 3)
#define LWFP_IOC_SET_FILTER	_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 4)
#define LWFP_IOC_READ		_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 5)
#define LWFP_IOC_WATCH		_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 6)
#define LWFP_IOC_ENCLAVES	_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 7)
#define LWFP_IOC_ADD_PROGRAM	_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 8)
#define LWFP_IOC_ATTACH_BPF	_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 9)

/* On a watch; takes a notice's id by value. ENOENT if the hold is over. */
#define LWFP_IOC_RELEASE	_IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + 0x20)

#endif /* _UAPI_LINUX_LWFP_H */
