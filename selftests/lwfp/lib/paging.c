// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <linux/kernel-page-flags.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>
#include <sys/swap.h>

#include "paging.h"

#define KSM		"/sys/kernel/mm/ksm/"
#define ZRAM_CONTROL	"/sys/class/zram-control/"
#define SWAP_PAGES	4096
#define RETRY_US	10000
#define PATIENCE_NS	120000000000

/* In /proc/self/pagemap */
#define PRESENT		(1ULL << 63)
#define SWAPPED		(1ULL << 62)
#define FRAME_MASK	((1ULL << 55) - 1)

static const struct {
	const char *path;
	long value;
} ksm_knobs[KSM_KNOBS] = {
	{ KSM "sleep_millisecs", 5 }, { KSM "pages_to_scan", 16 }, { KSM "run", 1 },
};

static void start_ksm(struct paging *saved)
{
	for (int i = 0; i < KSM_KNOBS; i++)
		saved->ksm[i] = read_number(ksm_knobs[i].path);
	saved->changed_ksm = true;
	for (int i = 0; i < KSM_KNOBS; i++)
		write_number(ksm_knobs[i].path, ksm_knobs[i].value);
}

static void start_swap(struct paging *saved)
{
	/* As mkswap writes it: the version, the last page, and the signature. */
	const __u32 header[] = { 1, SWAP_PAGES - 1 };
	char path[PATH_MAX];
	int device;

	saved->zram = read_number(ZRAM_CONTROL "hot_add");
	saved->has_zram = true;
	snprintf(path, sizeof(path), "/sys/block/zram%d/disksize", saved->zram);
	write_number(path, SWAP_PAGES * PAGE);

	snprintf(path, sizeof(path), "/dev/zram%d", saved->zram);
	device = open(path, O_WRONLY);
	must(pwrite(device, header, sizeof(header), 1024) == sizeof(header));
	must(pwrite(device, "SWAPSPACE2", 10, PAGE - 10) == 10 && !fsync(device));
	close(device);
	must(!swapon(path, SWAP_FLAG_PREFER | SWAP_FLAG_PRIO_MASK));
}

const char *allow_upheaval(struct paging *saved, enum upheaval upheaval)
{
	static const char * const needs[UPHEAVALS][2] = {
		[COLLAPSE] = { "/sys/kernel/mm/transparent_hugepage", "transparent huge pages" },
		[MERGE] = { KSM, "KSM" },
		[SWAP] = { ZRAM_CONTROL, "zram" },
		[MIGRATE] = { "/sys/devices/system/node/node1", "second node" },
	};

	if (access(needs[upheaval][0], F_OK))
		return needs[upheaval][1];
	if (upheaval == MERGE)
		start_ksm(saved);
	if (upheaval == SWAP)
		start_swap(saved);
	return NULL;
}

void restore_paging(const struct paging *saved)
{
	char path[PATH_MAX];

	for (int i = 0; saved->changed_ksm && i < KSM_KNOBS; i++)
		write_number(ksm_knobs[i].path, saved->ksm[i]);
	if (!saved->has_zram)
		return;
	snprintf(path, sizeof(path), "/dev/zram%d", saved->zram);
	must(!swapoff(path));
	write_number(ZRAM_CONTROL "hot_remove", saved->zram);
}

static __u8 *area_of(const __u8 *page)
{
	return (__u8 *)((long)page & -HUGE_PAGE);
}

__u8 *map_huge_area(int file, int protection)
{
	__u8 *area = area_of(map_pages(2 * HUGE_PAGE / PAGE, PROT_NONE) + HUGE_PAGE);
	int flags = MAP_PRIVATE | MAP_FIXED | (file < 0 ? MAP_ANONYMOUS : 0);

	must(mmap(area, HUGE_PAGE, protection, flags, file, 0) == area);
	must(!madvise(area, HUGE_PAGE, MADV_NOHUGEPAGE));
	return area;
}

static __u64 read_entry(const char *path, __u64 index)
{
	int file = open(path, O_RDONLY);
	__u64 entry;

	must(pread(file, &entry, sizeof(entry), index * sizeof(entry)) == sizeof(entry));
	close(file);
	return entry;
}

static __u64 entry_of(const __u8 *page)
{
	return read_entry("/proc/self/pagemap", (long)page / PAGE);
}

/* Zero unless the page is present. */
static __u64 frame_of(const __u8 *page)
{
	__u64 entry = entry_of(page);

	return entry & PRESENT ? entry & FRAME_MASK : 0;
}

static bool has_flag(__u64 frame, int flag)
{
	return frame && read_entry("/proc/kpageflags", frame) >> flag & 1;
}

bool is_huge(const __u8 *page)
{
	return has_flag(frame_of(page), KPF_THP);
}

static void bring_in(const __u8 *page)
{
	__atomic_load_n(page, __ATOMIC_RELAXED);
}

static bool collapse(__u8 *page)
{
	__u8 *area = area_of(page);
	bool collapsed;

	/* A huge page would only be left as it is, and advice about a part splits it. */
	if (is_huge(page))
		must(!madvise(page, PAGE, MADV_COLD));
	if (is_huge(page))
		return false;
	/* An older kernel collapses anonymous memory only while some of it is writable. */
	must(!mprotect(area, HUGE_PAGE, RWX) && !madvise(area, HUGE_PAGE, MADV_HUGEPAGE));
	collapsed = !madvise(area, HUGE_PAGE, MADV_COLLAPSE);
	must(!madvise(area, HUGE_PAGE, MADV_NOHUGEPAGE));
	must(!mprotect(area, HUGE_PAGE, PROT_READ | PROT_EXEC));
	/* A file's huge page is mapped at the next fault. */
	bring_in(page);
	return collapsed && is_huge(page);
}

static bool merge(__u8 *page)
{
	__u64 frame;

	must(!madvise(page, 2 * PAGE, MADV_MERGEABLE));
	frame = frame_of(page);
	return has_flag(frame, KPF_KSM) && frame == frame_of(page + PAGE);
}

void stop_merging(__u8 *page)
{
	must(!madvise(page, 2 * PAGE, MADV_UNMERGEABLE));
}

static bool swap_out(__u8 *page)
{
	/* A page that is being migrated would look swapped too, but only this thread moves it. */
	return frame_of(page) && !madvise(page, PAGE, MADV_PAGEOUT) && entry_of(page) & SWAPPED;
}

static bool migrate(__u8 *page)
{
	__u64 frame = frame_of(page);
	int from, to, status;

	must(!syscall(SYS_move_pages, 0, 1, &page, NULL, &from, 0));
	to = !from;
	return frame && from >= 0 &&
	       !syscall(SYS_move_pages, 0, 1, &page, &to, &status, MPOL_MF_MOVE_ALL) &&
	       status == to && frame_of(page) && frame_of(page) != frame;
}

bool try_upheaval(enum upheaval upheaval, __u8 *page)
{
	bool (*const attempts[UPHEAVALS])(__u8 *) = { collapse, merge, swap_out, migrate };

	return attempts[upheaval](page);
}

void cause_upheaval(enum upheaval upheaval, __u8 *page)
{
	long start = now_ns();

	for (;;) {
		bring_in(page);
		bring_in(page + PAGE);
		if (try_upheaval(upheaval, page))
			return;
		must(now_ns() - start < PATIENCE_NS);
		usleep(RETRY_US);
	}
}
