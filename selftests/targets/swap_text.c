// SPDX-License-Identifier: GPL-2.0
/*
 * Swaps the page that holds work() for a copy, as programs do to have their text in huge pages.
 * It obeys its arguments or, with none, each line of its input:
 *
 *   remap, refill or memfd  swap the page by that route...
 *   ... file                ...with bytes from the file, and not from memory
 *   overwrite               as refill, but the page stays writable
 *   all                     swap every mapping of the program
 *   elsewhere               call a copy of work() at another address
 *   unseen                  the same, in memory that was executable before it was filled
 *   call N, spin N, trap, exec
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE		4096
#define RW		(PROT_READ | PROT_WRITE)
#define RX		(PROT_READ | PROT_EXEC)
#define ANONYMOUS	(MAP_PRIVATE | MAP_ANONYMOUS)

extern char __executable_start[], __start_swapped[], _edata[];

__attribute__((section("swapped"), aligned(PAGE), noipa)) long work(long turns)
{
	volatile long total = 1;

	while (turns-- > 0)
		total = total * 31 + turns;
	return total;
}

/* Nothing else may share the page. */
asm(".pushsection swapped, \"ax\"\n.subsection 1\n.balign 4096\n.popsection");

/* If the tool can see from the code that work() is copied, it does not patch it. */
#ifdef OPENLY
#define swapped_page __start_swapped
#else
static char *volatile swapped_page = __start_swapped;
#endif

static void *check(void *result)
{
	if (result == MAP_FAILED)
		exit(1);
	return result;
}

static char *copy_of(const char *page, int from_file)
{
	char *copy = check(mmap(NULL, PAGE, RW, ANONYMOUS, -1, 0));

	if (!from_file)
		return memcpy(copy, page, PAGE);
	if (pread(open("/proc/self/exe", O_RDONLY), copy, PAGE, page - __executable_start) != PAGE)
		exit(1);
	return copy;
}

static void remap(char *page, int from_file, int protection)
{
	char *copy = copy_of(page, from_file);

	mprotect(copy, PAGE, protection);
	check(mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page));
}

/* As node does it: for a moment the text is all zeros. */
static void refill(char *page, int from_file)
{
	const char *copy = copy_of(page, from_file);

	memcpy(check(mmap(page, PAGE, RW | PROT_EXEC, ANONYMOUS | MAP_FIXED, -1, 0)), copy, PAGE);
}

/* As libhugetlbfs does it. */
static void map_memfd(char *page, int from_file)
{
	const int fd = memfd_create("text", 0);

	if (write(fd, copy_of(page, from_file), PAGE) != PAGE)
		exit(1);
	check(mmap(page, PAGE, RX, MAP_PRIVATE | MAP_FIXED, fd, 0));
}

static long obey(const char *order)
{
	const int from_file = strstr(order, " file") != NULL;
	char word[16] = "";
	long number = 0;

	if (sscanf(order, "%15s %ld", word, &number) < 1)
		return 0;
	if (!strcmp(word, "call")) {
		for (long i = 0; i < number; i++)
			work(1);
		return number;
	}
	if (!strcmp(word, "spin")) {
		work(number);
		return 1;
	}
	if (!strcmp(word, "remap")) {
		remap(swapped_page, from_file, RX);
	} else if (!strcmp(word, "refill")) {
		refill(swapped_page, from_file);
		mprotect(swapped_page, PAGE, RX);
	} else if (!strcmp(word, "overwrite")) {
		refill(swapped_page, from_file);
	} else if (!strcmp(word, "memfd")) {
		map_memfd(swapped_page, from_file);
	} else if (!strcmp(word, "all")) {
		for (char *page = __executable_start; page < _edata; page += PAGE)
			remap(page, 0, RW | PROT_EXEC);
	} else if (!strcmp(word, "elsewhere")) {
		char *copy = copy_of(swapped_page, 0);

		mprotect(copy, PAGE, RX);
		((long (*)(long))copy)(1);
	} else if (!strcmp(word, "unseen")) {
		void *copy = check(mmap(NULL, PAGE, RW | PROT_EXEC, ANONYMOUS, -1, 0));

		((long (*)(long))memcpy(copy, swapped_page, PAGE))(1);
	} else if (!strcmp(word, "exec")) {
		execl("/bin/true", "true", NULL);
	} else if (!strcmp(word, "trap")) {
		asm volatile("int3");
	} else {
		exit(2);
	}
	return 0;
}

int main(int argc, char **argv)
{
	char line[64];

	setlinebuf(stdout);
	for (int i = 1; i < argc; i++)
		printf("swap_text: %ld calls\n", obey(argv[i]));
	if (argc > 1)
		return 0;
	printf("READY %d\n", getpid());
	while (fgets(line, sizeof(line), stdin))
		printf("swap_text: %ld calls\n", obey(line));
	return 0;
}
