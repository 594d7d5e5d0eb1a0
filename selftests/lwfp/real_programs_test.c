// SPDX-License-Identifier: GPL-2.0
/* Real programs give the same output with a site on every instruction of their hot functions. */
#include <libgen.h>
#include <limits.h>

#include "helpers.h"
#include "harness.h"

static void write_text(FILE *input)
{
	for (long i = scaled(60); i; i--)
		fprintf(input, "line %ld of %ld\n", below(100), below(10000));
}

static void write_sql(FILE *input)
{
	fprintf(input,
		"create table t(a integer primary key, b text, c real); create index i on t(b);\n"
		"with recursive n(x) as (select 1 union all select x + 1 from n where x < %ld)\n"
		"insert into t select x, printf('%%x', x * %ld %% 997), x / 7.0 from n;\n"
		"select a %% 5, count(*), min(b), sum(c) from t group by 1 order by 3;\n",
		scaled(40), 1 + below(996));
}

static void write_python(FILE *input)
{
	fprintf(input,
		"def words(n):\n"
		"    for i in range(n):\n"
		"        try: yield str(%ld // (i %% 7)) + 'ab'[i & 1]\n"
		"        except ZeroDivisionError: yield f'{i / 3:.2f}'\n"
		"seen = {}\n"
		"for word in words(%ld): seen[word] = seen.get(word, 0) + len(word)\n"
		"print(sorted(seen.items(), key=lambda item: -item[1]))\n",
		below(1000), scaled(100));
}

FIXTURE(program) {
	char *list;
};

FIXTURE_VARIANT(program) {
	/* The Makefile lists the instructions in NAME.sites. */
	const char *name, *arguments;
	void (*write_input)(FILE *input);
};

FIXTURE_VARIANT_ADD(program, gzip) { "gzip", "-9n", write_text };
FIXTURE_VARIANT_ADD(program, sqlite3) { "sqlite3", "-batch", write_sql };
FIXTURE_VARIANT_ADD(program, python3) { "python3", "-IS", write_python };

FIXTURE_SETUP(program)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s.sites", dirname(realpath(THIS_PROGRAM, NULL)),
		 variant->name);
	if (access(path, R_OK))
		SKIP(return, "%s was not installed when the tests were built", variant->name);
	self->list = read_text("%s", path);
}

FIXTURE_TEARDOWN(program)
{
}

struct run {
	pid_t pid;
	int input, output;
};

/* Returns once it is waiting for its input. */
static struct run start(const char *name, const char *arguments)
{
	struct run run = { .output = memfd_create("output", 0) };
	char path[PATH_MAX];
	bool reading;
	int ends[2];

	snprintf(path, sizeof(path), "/usr/bin/%s", name);
	must(!pipe2(ends, O_CLOEXEC));
	run.pid = fork();
	if (!run.pid) {
		must(dup2(ends[0], 0) == 0 && dup2(run.output, 1) == 1);
		must(!execl(path, path, arguments, NULL));
	}
	close(ends[0]);
	run.input = ends[1];
	do {
		char *call = read_text("/proc/%d/syscall", run.pid);

		reading = !strncmp(call, "0 0x0 ", 6);
		free(call);
		must(!waitpid(run.pid, NULL, WNOHANG));
		usleep(10000);
	} while (!reading);
	return run;
}

/* Returns the size of the output, which stays mapped. */
static long run_to_end(struct run *run, void (*write_input)(FILE *input), char **output)
{
	FILE *input = fdopen(run->input, "w");
	long size;

	seed_random(0);
	write_input(input);
	must(!fclose(input) && !await_status(run->pid));
	size = lseek(run->output, 0, SEEK_END);
	*output = mmap(NULL, size, PROT_READ, MAP_SHARED, run->output, 0);
	must(*output != MAP_FAILED);
	return size;
}

/* What to add to an offset in the file's code. */
static long bias_of(pid_t pid, const char *file)
{
	char *maps = read_text("/proc/%d/maps", pid), *line;

	while ((line = strsep(&maps, "\n"))) {
		unsigned long start, offset;

		if (strstr(line, file) && sscanf(line, "%lx-%*x r-xp %lx", &start, &offset) == 2)
			return start - offset;
	}
	must(!"the file's code is mapped");
	return 0;
}

/* The list has a file's path, and then offsets in it. A slow kernel gets a sample. */
static int read_sites(char *text, pid_t pid, struct lwfp_site **sites)
{
	long bias = bias_of(pid, strsep(&text, "\n"));
	int nr = 0;

	*sites = site_array(NULL, 0, strlen(text) / 2);
	for (long line = 0, step = scaled_interval(1); *text; line++) {
		long offset = strtol(strsep(&text, "\n"), NULL, 10);

		if (!(line % step))
			(*sites)[nr++].addr = bias + offset;
	}
	return nr;
}

TEST_F(program, gives_the_same_output)
{
	struct run bare = start(variant->name, variant->arguments);
	struct run probed = start(variant->name, variant->arguments);
	int set = open_set(probed.pid), nr;
	struct lwfp_site *sites;
	char *expected, *seen;
	struct lwfp_info info;
	long size;

	nr = read_sites(self->list, probed.pid, &sites);
	ASSERT_LT(5000, nr * scaled_interval(1));
	ASSERT_EQ(nr, on_sites(set, LWFP_IOC_ADD, probed.pid, sites, nr));

	size = run_to_end(&bare, variant->write_input, &expected);
	ASSERT_EQ(size, run_to_end(&probed, variant->write_input, &seen));
	EXPECT_EQ(0, memcmp(expected, seen, size));
	TH_LOG("%d sites, %ld hits", nr, hits(set));
	EXPECT_LT(scaled(10000), hits(set) * scaled_interval(1));
	info = set_info(set);
	EXPECT_EQ(0, info.redecoded + info.overwritten + info.failed);
}

TEST_HARNESS_MAIN
