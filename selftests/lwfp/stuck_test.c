// SPDX-License-Identifier: GPL-2.0
/* A target that keeps its locks, because a page that its site reads never arrives. */
#include <sched.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/uio.h>

#include "helpers.h"
#include "harness.h"

/* Answers the requests for one file, until it gets @last, which it leaves unanswered. */
static void serve_until(int fuse, __u32 last)
{
	static char buffer[FUSE_MIN_READ_BUFFER + 1024 * PAGE];
	const struct fuse_in_header *in = (void *)buffer;
	struct fuse_init_out init = { FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION };
	struct fuse_attr_out attr = { .attr = { .ino = 1, .size = PAGE, .mode = S_IFREG | 0444 } };
	struct fuse_open_out opened = {};

	while (read(fuse, buffer, sizeof(buffer)) > 0 && in->opcode != last) {
		struct fuse_out_header out = { .unique = in->unique };
		struct iovec parts[2] = { { &out, sizeof(out) } };

		if (in->opcode == FUSE_INIT)
			parts[1] = (struct iovec){ &init, sizeof(init) };
		else if (in->opcode == FUSE_GETATTR)
			parts[1] = (struct iovec){ &attr, sizeof(attr) };
		else if (in->opcode == FUSE_OPEN)
			parts[1] = (struct iovec){ &opened, sizeof(opened) };
		else
			out.error = -EOPNOTSUPP;
		out.len = sizeof(out) + parts[1].iov_len;
		must(writev(fuse, parts, 2) == out.len);
	}
	must(in->opcode == last);
}

FIXTURE(stuck) {
	int fuse;
	char path[32];
	struct child target, tracer;
};

FIXTURE_SETUP(stuck)
{
	const struct lwfp_filter_insn load[] = { REG(DI), OP(LOAD, 1), OP(EMIT) };
	char options[80];

	self->fuse = open("/dev/fuse", O_RDWR);
	if (self->fuse < 0)
		SKIP(return, "the kernel has no FUSE");
	ASSERT_EQ(0, unshare(CLONE_NEWNS));
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	sprintf(self->path, "/tmp/lwfp-XXXXXX");
	ASSERT_LE(0, mkstemp(self->path));
	sprintf(options, "fd=%d,rootmode=%o,user_id=0,group_id=0", self->fuse, S_IFREG);
	ASSERT_EQ(0, mount("lwfp", self->path, "fuse", 0, options));

	if (start_child(&self->target)) {
		int file = open(self->path, O_RDONLY);

		close(self->fuse);
		/* The kernel takes the file to be empty until it has asked. */
		must(lseek(file, 0, SEEK_END) == PAGE);
		call(fixed_triple, (long)mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, file, 0));
		_exit(*fixed_triple == INT3);
	}
	if (start_child(&self->tracer)) {
		int set = open_set(self->target.pid);

		close(self->fuse);
		must(!add_described(set, self->target.pid, (struct lwfp_site){
			(long)fixed_triple, .program = add_program(set, load, ARRAY_SIZE(load)) }));
		pause_child();
		close(set);
		pause();
	}
	run_to_pause(&self->tracer);
	resume(&self->target);
	serve_until(self->fuse, FUSE_READ);
}

/* The read now fails, and the target runs on. */
FIXTURE_TEARDOWN(stuck)
{
	close(self->fuse);
	EXPECT_TRUE(WIFEXITED(await_status(self->target.pid)));
	umount2(self->path, MNT_DETACH);
	unlink(self->path);
}

TEST_F(stuck, a_tracer_can_be_killed_as_it_closes)
{
	resume(&self->tracer);
	usleep(200000);
	ASSERT_EQ(0, kill(self->tracer.pid, SIGKILL));
	EXPECT_EQ(SIGKILL, await_status(self->tracer.pid));
}

TEST_F(stuck, a_killed_tracer_can_exit)
{
	ASSERT_EQ(0, kill(self->tracer.pid, SIGKILL));
	EXPECT_EQ(SIGKILL, await_status(self->tracer.pid));
}

TEST_HARNESS_MAIN
