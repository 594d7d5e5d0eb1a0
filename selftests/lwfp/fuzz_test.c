// SPDX-License-Identifier: GPL-2.0
/*
 * Seeded random calls. Each is a sound request with some fields spoiled, since pure
 * noise would stop at the size. The guest's console is the judge too.
 */
#include "helpers.h"
#include "harness.h"

#define CALLS		6000
#define SETS		4
#define FUNCTIONS	16
#define STRIDE		16
#define MAX_ELEMENTS	8
#define COMMANDS	10

#define PICK(...) ({					\
	const long choices_[] = { __VA_ARGS__ };	\
							\
	choices_[below(ARRAY_SIZE(choices_))];		\
})

/* Sites at the functions are run. Any byte of the noise may be probed, and none is run. */
static __u8 *functions, *noise;
static __u16 *semaphores;
/* Where the kernel may write: a page between two that nobody may touch. */
static __u8 *buffer;
static pid_t other_process, dead_process;
static int sets[SETS], lwfp_type;
static long accepted[COMMANDS], sites_armed;

static bool spoil(void)
{
	return one_in(24);
}

static __u64 number(__u64 sound)
{
	return spoil() ? one_in(2) ? random_operand() : sound + PICK(-8, -1, 1, 8, PAGE) : sound;
}

static __u64 wild_address(void)
{
	return PICK(0, 1, -1, -PAGE, 1L << 47, (1L << 47) - PAGE - 1, 1L << 63, 0xffffffff81000000,
		    0xffffffffff600000, (long)buffer - 1);
}

/* Copies @size bytes to the buffer's half, perhaps to where they are cut short. */
static __u64 pointer_to(const void *data, size_t size)
{
	__u8 *at = buffer + (spoil() ? PAGE - below(size + 1) : PAGE / 2);

	memcpy(at, data, MIN(size, buffer + PAGE - at));
	return spoil() ? wild_address() : (long)at;
}

static pid_t some_pid(void)
{
	return spoil() ? PICK(0, -1, dead_process, INT32_MAX) :
	       PICK(getpid(), getpid(), other_process);
}

static __u64 some_address(void)
{
	if (spoil())
		return one_in(2) ? wild_address() : (long)buffer;
	return one_in(2) ? (long)functions + below(FUNCTIONS) * STRIDE : (long)noise + below(PAGE);
}

static long ask(int set, unsigned long command, const void *argument, size_t size)
{
	__u8 *at = buffer + (spoil() ? PAGE - below(size + 1) : 0);

	memset(buffer, 0, PAGE / 2);
	memcpy(at, argument, MIN(size, buffer + PAGE - at));
	return request(set, command, spoil() ? (void *)wild_address() : at);
}

static long change_sites(int set, unsigned long command)
{
	struct lwfp_site sites[MAX_ELEMENTS];
	int nr = below(MAX_ELEMENTS + 1);
	struct lwfp_sites argument;
	long result;

	for (int i = 0; i < nr; i++) {
		sites[i] = (struct lwfp_site){
			some_address(), random_operand(),
			number(one_in(8) ? below(4) : 0), below(2),
			one_in(4) ? spoil() ? wild_address() : (long)semaphores + below(16) : 0,
			number(one_in(2) ? below(4) : 0), number(0),
		};
	}
	/* What lies beyond the array must not pass for sites in the test's own memory. */
	memset(buffer + PAGE / 2, 0, PAGE / 2);
	argument = (struct lwfp_sites){
		number(sizeof(argument)), number(0), some_pid(), number(nr),
		spoil() ? PICK(0, 39, PAGE, PAGE + 1, -1) : sizeof(*sites), number(0),
		pointer_to(sites, nr * sizeof(*sites)),
	};
	result = ask(set, command, &argument, sizeof(argument));
	must(command == LWFP_IOC_LIST || result <= (long)argument.nr);
	sites_armed += command == LWFP_IOC_ADD && result > 0 ? result : 0;
	return result;
}

static struct lwfp_filter_insn some_operand(bool for_site)
{
	if (for_site && one_in(4))
		return (struct lwfp_filter_insn){ LWFP_OP_VECTOR + below(2), 0, below(2) };
	if (one_in(2))
		return (struct lwfp_filter_insn){ LWFP_OP_REG, 0,
						  one_in(2) ? below(10) : 16 + below(8) };
	return (struct lwfp_filter_insn){ LWFP_OP_CONST, 0,
					  one_in(2) ? random_operand() : some_address() };
}

/* Appends at most 15 instructions, which push one value. */
static struct lwfp_filter_insn *put_expression(struct lwfp_filter_insn *at, int depth,
					       bool for_site)
{
	if (!depth || one_in(3)) {
		*at = some_operand(for_site);
		return at + 1;
	}
	at = put_expression(at, depth - 1, for_site);
	if (one_in(2)) {
		at = put_expression(at, depth - 1, for_site);
		*at = (struct lwfp_filter_insn){ LWFP_OP_ADD + below(LWFP_OP_LOAD - LWFP_OP_ADD) };
	} else if (for_site && one_in(2)) {
		*at = (struct lwfp_filter_insn){ LWFP_OP_LOAD, 0, 1 << below(4) };
	} else if (one_in(2)) {
		*at = (struct lwfp_filter_insn){ LWFP_OP_ZEXT + below(2), 0, 8 << below(3) };
	} else {
		*at = (struct lwfp_filter_insn){ LWFP_OP_NEG + below(3) };
	}
	return at + 1;
}

static long load_program(int set, unsigned long command)
{
	bool for_site = command == LWFP_IOC_ADD_PROGRAM;
	struct lwfp_filter_insn insns[128], *end = insns;
	struct lwfp_filter argument;

	if (!for_site)
		end = put_expression(end, 3, false);
	for (int left = for_site ? 1 + below(4) : 0; left; left--) {
		int op = LWFP_OP_REQUIRE + below(4);

		end = put_expression(end, 3, true);
		if (op == LWFP_OP_EMIT_BYTES)
			end = put_expression(end, 3, true);
		*end++ = (struct lwfp_filter_insn){ op, 0, op > LWFP_OP_EMIT ? 1 << below(14) : 0 };
	}
	if (one_in(4))
		insns[below(end - insns)] = (struct lwfp_filter_insn){ below(40), number(0),
								       number(1) };

	argument = (struct lwfp_filter){
		number(sizeof(argument)), number(0), number(end - insns), number(0),
		pointer_to(insns, (end - insns) * sizeof(*insns)),
	};
	return ask(set, command, &argument, sizeof(argument));
}

/* It is closed at once, or it would hold this very thread. */
static long try_watch(int set)
{
	struct lwfp_watch argument = {
		number(sizeof(argument)), number(below(2)), some_pid(), number(below(64)),
		number(1 + below(LWFP_MAX_HOLD_MS)), number(0),
	};
	int watch = ask(set, LWFP_IOC_WATCH, &argument, sizeof(argument));

	if (watch < 0)
		return watch;
	must(!fcntl(watch, F_SETFL, O_NONBLOCK));
	must(read(watch, buffer, below(PAGE)) < 0 && (errno == EAGAIN || errno == EINVAL));
	must(request(watch, LWFP_IOC_RELEASE, (void *)random_operand()) == -ENOENT);
	must(request(watch, LWFP_IOC_ADD, buffer) == -ENOTTY);
	return close(watch);
}

static long try_command(int set, unsigned long command)
{
	union {
		struct lwfp_info info;
		struct lwfp_read read;
		struct lwfp_enclaves enclaves;
		struct lwfp_bpf bpf;
	} argument = {};

	switch (command) {
	case LWFP_IOC_ADD:
	case LWFP_IOC_REMOVE:
	case LWFP_IOC_LIST:
		return change_sites(set, command);
	case LWFP_IOC_SET_FILTER:
	case LWFP_IOC_ADD_PROGRAM:
		return load_program(set, command);
	case LWFP_IOC_WATCH:
		return try_watch(set);
	case LWFP_IOC_READ:
		argument.read = (struct lwfp_read){
			number(sizeof(argument.read)), number(0), some_pid(), number(below(PAGE)),
			some_address(), pointer_to("", 1),
		};
		break;
	case LWFP_IOC_ENCLAVES:
		argument.enclaves = (struct lwfp_enclaves){
			number(sizeof(argument.enclaves)), number(0), some_pid(), number(1),
			number(sizeof(struct lwfp_enclave_info)), number(0), pointer_to("", 1),
		};
		break;
	case LWFP_IOC_ATTACH_BPF:
		argument.bpf = (struct lwfp_bpf){
			number(sizeof(argument.bpf)), number(0), number(set), number(0),
		};
		break;
	default:
		argument.info = (struct lwfp_info){ number(sizeof(argument.info)), number(0) };
	}
	return ask(set, command, &argument, sizeof(argument));
}

static int try_open(int shared)
{
	struct perf_event_attr attr = {
		lwfp_type, .inherit = one_in(2), .disabled = one_in(8), .enable_on_exec = one_in(8),
		.exclude_user = spoil(), .sample_period = below(3), .sample_type = PERF_SAMPLE_RAW,
	};

	if (one_in(6)) {
		attr.config1 = some_address();
		attr.config = below(2) | below(8) << LWFP_CONFIG_CMP_SHIFT |
			      below(32) << LWFP_CONFIG_REG_SHIFT;
	} else if (one_in(6)) {
		attr.config = below(6) << LWFP_CONFIG_SOURCE_SHIFT;
	} else if (one_in(3)) {
		attr.config = SHARING(shared);
	}
	attr.config = number(attr.config);
	attr.config2 = number(0);
	attr.config3 = number(0);
	return open_event(attr, some_pid(), one_in(8) ? 0 : -1);
}

static bool is_documented(long result)
{
	static const int errors[] = {
		EINVAL, E2BIG, EFAULT, ESRCH, ENOTTY, EBADF, EOPNOTSUPP, ENOEXEC, EBUSY, ENOMSG,
		EILSEQ, EADDRINUSE,
	};

	for (int i = 0; i < ARRAY_SIZE(errors); i++)
		if (result == -errors[i])
			return true;
	return result >= 0;
}

static void call_functions(void)
{
	for (int i = 0; i < FUNCTIONS; i++)
		call_triple(functions + i * STRIDE, 1 + below(2));
}

static void prepare(void)
{
	struct child other;

	lwfp_type = pmu_type("lwfp");
	functions = map_pages(3, RWX);
	noise = functions + PAGE;
	must(!munmap(noise + PAGE, PAGE));
	for (int i = 0; i < FUNCTIONS; i++)
		put_code(functions + i * STRIDE, i % 2 ? copied_triple() : emulated_triple());
	for (int i = 0; i < PAGE; i++)
		noise[i] = below(256);
	semaphores = map_pages(1, PROT_READ | PROT_WRITE);
	buffer = map_pages(3, PROT_NONE) + PAGE;
	must(!mprotect(buffer, PAGE, PROT_READ | PROT_WRITE));

	if (start_child(&other))
		_exit(0);
	must(!finish(&other));
	dead_process = other.pid;
	if (start_child(&other))
		_exit(0);
	other_process = other.pid;
	for (int i = 0; i < SETS; i++)
		sets[i] = open_set(0);
}

TEST(random_calls_leave_the_process_whole)
{
	static __u8 before[2 * PAGE], after[2 * PAGE];

	prepare();
	memcpy(before, functions, sizeof(before));
	for (long left = scaled(CALLS); left; left--) {
		int *set = &sets[below(SETS)], nr = one_in(4) ? 0 : below(COMMANDS + 1);
		long result;

		if (one_in(40)) {
			result = try_open(sets[below(SETS)]);
			if (result >= 0) {
				close(*set);
				*set = result;
			}
		} else {
			result = try_command(*set, _IO(LWFP_IOC_TYPE, LWFP_IOC_BASE + nr));
			accepted[nr % COMMANDS] += result >= 0;
		}
		ASSERT_TRUE(is_documented(result))
			TH_LOG("request %d gave %ld, with %ld calls to go", nr, result, left);
		if (one_in(20))
			call_functions();
	}

	for (int i = 0; i < SETS; i++)
		close(sets[i]);
	/* There is no BPF program to attach. */
	for (int nr = 0; nr < _IOC_NR(LWFP_IOC_ATTACH_BPF) - LWFP_IOC_BASE; nr++)
		EXPECT_LT(0, accepted[nr]);
	TH_LOG("%ld calls armed %ld sites", scaled(CALLS), sites_armed);
	EXPECT_EQ(0, memcmp(before, functions, sizeof(before)));
	ASSERT_EQ(sizeof(after),
		  pread(open_memory(other_process), after, sizeof(after), (long)functions));
	EXPECT_EQ(0, memcmp(before, after, sizeof(after)));
	for (int i = 0; i < PAGE / sizeof(*semaphores); i++)
		EXPECT_EQ(0, semaphores[i]);
}

TEST_HARNESS_MAIN
