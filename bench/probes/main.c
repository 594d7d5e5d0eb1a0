// SPDX-License-Identifier: GPL-2.0
#include <float.h>
#include <stdarg.h>

#include "bench.h"

#define BATCHES		5
#define SPIN_ROUNDS	1000000L

static const struct section {
	const char *name;
	void (*run)(void);
} sections[] = {
	/* First, while the allocators hold nothing that earlier sites have freed. */
	{ "memory", bench_memory },
	/* Before this process has had a site of its own. */
	{ "bystander", bench_bystander },
	{ "count", bench_counting },
	{ "sample", bench_sampling },
	{ "sites", bench_many_sites },
	{ "threads", bench_threads },
	{ "arming", bench_arming },
	{ "fork", bench_fork },
};

static FILE *summary;
static bool missed;

/* The least of a few batches, since first use and a timer's tick only ever add. */
double measure(void (*batch)(const void *, long), const void *argument, long times)
{
	double least = DBL_MAX;

	for (int i = 0; i < BATCHES; i++) {
		long start = now_ns();
		double each;

		batch(argument, times);
		each = (double)(now_ns() - start) / times;
		if (each < least)
			least = each;
	}
	return least;
}

void report_target(bool met, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fprintf(summary, "  %-8s", met ? "met" : "MISSED");
	vfprintf(summary, format, arguments);
	fputc('\n', summary);
	va_end(arguments);
	missed |= !met;
}

static void spin(const void *code, long times)
{
	call(code, times);
}

static bool clock_counts_instructions(void)
{
	double two = measure(spin, CODE("2: dec rdi; jnz 2b; ret"), SPIN_ROUNDS);

	return two >= 1.999 && two <= 2.001;
}

/* One bit for each section that is named, or none if a name is unknown. */
static unsigned int choose_sections(char **names)
{
	unsigned int chosen = *names ? 0 : ~0U;

	for (; *names; names++) {
		int i = 0;

		while (i < ARRAY_SIZE(sections) && strcasecmp(*names, sections[i].name))
			i++;
		if (i == ARRAY_SIZE(sections)) {
			fprintf(stderr, "bench: no section is named '%s'; there are:", *names);
			for (i = 0; i < ARRAY_SIZE(sections); i++)
				fprintf(stderr, " %s", sections[i].name);
			fputc('\n', stderr);
			return 0;
		}
		chosen |= 1U << i;
	}
	return chosen;
}

int main(int argc, char **argv)
{
	unsigned int chosen = choose_sections(argv + 1);
	size_t size;
	char *text;

	if (!chosen)
		return 2;
	if (!clock_counts_instructions()) {
		fputs("bench: a nanosecond is not an instruction here; use bench/run\n", stderr);
		return 2;
	}
	setlinebuf(stdout);
	summary = open_memstream(&text, &size);
	must(summary);
	puts("All figures are emulated: instructions counted by QEMU, not time on a CPU.");
	for (int i = 0; i < ARRAY_SIZE(sections); i++) {
		if (!(chosen >> i & 1))
			continue;
		putchar('\n');
		sections[i].run();
	}
	fclose(summary);
	if (size)
		printf("\nTargets\n%s", text);
	return missed;
}
