// SPDX-License-Identifier: GPL-2.0
/*
 * Usage: agreement bpf|lwfp SEED PROGRAMS
 *
 * Puts random statements on a probe in this process, hits it with random registers, and checks
 * that the kernel's verdict and values are the interpreter's, byte for byte. The probe is a debug
 * register that runs our BPF translation, or else an LWFP site. Many addresses are at the edge
 * of readable memory, or beyond it.
 */
#include <cstring>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <random>
#include <sched.h>
#include <set>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/bpf/site_program.hpp"
#include "nee/expr/interpreter.hpp"
#include "nee/expr/statements.hpp"

// Loads the general registers from an array in perf's order, and xmm0 from ax. It stores sp.
asm(R"(	.text
hit_site:
	.irp r, rbx, rbp, r12, r13, r14, r15
	push %\r
	.endr
	mov %rsp, 7 * 8(%rdi)
	movq (%rdi), %xmm0
	.set slot, 0
	.irp r, rax, rbx, rcx, rdx, rsi
	mov slot * 8(%rdi), %\r
	.set slot, slot + 1
	.endr
	mov 6 * 8(%rdi), %rbp
	.irp n, 8, 9, 10, 11, 12, 13, 14, 15
	mov (\n + 8) * 8(%rdi), %r\n
	.endr
	mov 5 * 8(%rdi), %rdi
the_site:
	nop
	.irp r, r15, r14, r13, r12, rbp, rbx
	pop %\r
	.endr
	ret)");
extern "C" __attribute__((visibility("hidden"))) void hit_site(uint64_t *registers), the_site();

namespace nee {
namespace {

using Verdict = Evaluation::Verdict;

// Far from all other memory, and between pages that cannot be read.
constexpr uint64_t ARENA = 0x123400000000, ARENA_BYTES = 2 * PAGE_BYTES;
constexpr uint64_t COOKIE = 0xc00c1e, RING_BYTES = 4 * PAGE_BYTES;
constexpr int HITS_A_PROGRAM = 12;
const auto SITE = reinterpret_cast<uint64_t>(the_site);

void must(bool worked, const char *what)
{
	if (!worked) {
		perror(what);
		exit(2);
	}
}

template <typename T>
T must(Result<T> result)
{
	must(bool(result), result.error().message.c_str());
	return std::move(*result);
}

class Generator {
public:
	explicit Generator(uint64_t seed) : random_(seed) {}

	uint64_t value()
	{
		const uint64_t edges[] = {
			ARENA, ARENA + PAGE_BYTES, ARENA + ARENA_BYTES, ARENA + ARENA_BYTES, 0,
			64,    1ULL << 31,	   1ULL << 63};
		switch (below(6)) {
		case 0:
			return random_();
		case 1:
			return below(2);
		case 2:
			return ARENA + below(ARENA_BYTES) / 8 * 8;
		default:
			return edges[below(std::size(edges))] + below(16) - 12;
		}
	}

	// Values, among stretches of text. It ends in text that has no NUL.
	void fill(uint64_t *words, size_t count)
	{
		for (size_t at = 0; at < count; at++)
			words[at] = at % 32 >= 16 ? random_() | 0x2020202020202020 : value();
	}

	Expression statements()
	{
		code_.clear();
		for (uint64_t left = 1 + below(6); left; left--) {
			const auto op = uint32_t(LWFP_OP_REQUIRE + (below(2) ? 1 : below(4)));
			if (op == LWFP_OP_EMIT && !below(10)) {
				// Not in larger expressions: the memory around them changes.
				add(LWFP_OP_REG, below(2) ? PERF_REG_X86_SP : PERF_REG_X86_IP);
			} else {
				expression(op >= LWFP_OP_EMIT_STRING ? below(2) : 4);
			}
			if (op == LWFP_OP_EMIT_BYTES)
				expression(below(2));
			add(op, op >= LWFP_OP_EMIT_STRING ? 1 + below(below(2) ? 12 : 200) : 0);
		}
		return code_;
	}

private:
	uint64_t below(uint64_t limit) { return random_() % limit; }
	void add(uint32_t op, uint64_t immediate = 0) { code_.push_back({op, 0, immediate}); }

	void leaf()
	{
		const uint64_t choice = below(30);
		if (!choice)
			add(LWFP_OP_VECTOR);
		else if (choice < 8)
			add(LWFP_OP_REG, choice - 1);
		else if (choice < 16)
			add(LWFP_OP_REG, PERF_REG_X86_R8 + choice - 8);
		else
			add(LWFP_OP_CONST, value());
	}

	void expression(uint64_t depth)
	{
		const uint64_t choice = below(12);
		if (!depth || choice < 2)
			return leaf();
		if (choice < 4) {
			expression(below(depth));
			return add(LWFP_OP_LOAD, 1 << below(4));
		}
		expression(depth - 1);
		if (choice < 6) {
			const uint32_t op = LWFP_OP_ZEXT + below(LWFP_OP_ADD - LWFP_OP_ZEXT);
			return add(op, op <= LWFP_OP_SEXT ? 8 << below(3) : 0);
		}
		expression(depth - 1);
		add(choice == 6 ? LWFP_OP_LAND + below(2)
				: LWFP_OP_ADD + below(LWFP_OP_LOAD - LWFP_OP_ADD));
	}

	std::mt19937_64 random_;
	Expression code_;
};

struct OwnThread final : ThreadState {
	arch::RegisterValues registers{};
	bool has_vectors = false;

	std::optional<uint64_t> read_register(const lwfp_filter_insn &insn) const override
	{
		if (insn.op == LWFP_OP_REG)
			return insn.imm == PERF_REG_X86_IP ? SITE : registers[insn.imm];
		return has_vectors ? std::optional(registers[PERF_REG_X86_AX]) : std::nullopt;
	}

	std::string_view memory_at(uint64_t address) const override
	{
		if (address - ARENA >= ARENA_BYTES)
			return {};
		return {reinterpret_cast<const char *>(address), ARENA + ARENA_BYTES - address};
	}
};

// Runs statements in the kernel, and gets their hits as the raw data of an event's samples.
class Engine {
public:
	virtual ~Engine() = default;

	virtual void install(const Expression &statements) = 0;

	Evaluation hit(OwnThread &thread)
	{
		const uint64_t unreadable_before = unreadable();
		hit_site(thread.registers.data());
		std::string record;
		for (; page_->data_tail != page_->data_head; page_->data_tail++)
			record += reinterpret_cast<char *>(
				page_)[PAGE_BYTES + page_->data_tail % RING_BYTES];
		if (unreadable() != unreadable_before)
			return {Verdict::Unreadable, record};
		if (record.empty())
			return {Verdict::Rejected, {}};
		return {Verdict::Counted, record.substr(sizeof(perf_event_header) + sizeof(__u32))};
	}

protected:
	virtual uint64_t unreadable() const = 0;

	static Fd open_event(perf_event_attr attr, uint32_t type, int cpu = -1)
	{
		attr.size = sizeof(attr);
		attr.type = type;
		attr.sample_period = 1;
		attr.sample_type = PERF_SAMPLE_RAW;
		Fd event = open_perf_event(attr, 0, cpu);
		must(bool(event), "perf_event_open");
		return event;
	}

	void map_ring()
	{
		void *ring = mmap(nullptr, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE,
				  MAP_SHARED, samples_.get(), 0);
		must(ring != MAP_FAILED, "mmap of the ring");
		page_ = static_cast<perf_event_mmap_page *>(ring);
	}

	Fd samples_;

private:
	perf_event_mmap_page *page_ = nullptr;
};

class BpfEngine final : public Engine {
public:
	BpfEngine()
	{
		const int cpu = sched_getcpu();
		cpu_set_t one;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		must(!sched_setaffinity(0, sizeof(one), &one), "sched_setaffinity");

		perf_event_attr attr = {};
		attr.config = PERF_COUNT_SW_BPF_OUTPUT;
		samples_ = open_event(attr, PERF_TYPE_SOFTWARE, cpu);
		map_ring();
		must(bool(programs_->send_samples(cpu, samples_)), "send_samples");
		programs_->table().period = 1;
		programs_->table().rows[0].address = SITE;
		programs_->table().rows[0].cookie = COOKIE;
	}

	void install(const Expression &statements) override
	{
		const Fd program =
			must(programs_->load({{BPF_PROG_TYPE_PERF_EVENT}, statements, 0}));
		perf_event_attr attr = {};
		attr.bp_type = HW_BREAKPOINT_X;
		attr.bp_addr = SITE;
		attr.bp_len = sizeof(long);
		attr.exclude_kernel = 1;
		breakpoint_ = open_event(attr, PERF_TYPE_BREAKPOINT);
		must(!ioctl(breakpoint_.get(), PERF_EVENT_IOC_SET_BPF, program.get()), "SET_BPF");
	}

private:
	uint64_t unreadable() const override { return programs_->table().unreadable; }

	std::unique_ptr<SitePrograms> programs_ = must(SitePrograms::create());
	Fd breakpoint_;
};

class LwfpEngine final : public Engine {
public:
	LwfpEngine()
	{
		samples_ = open_event(
			{}, std::stoi(must(read_file("/sys/bus/event_source/devices/lwfp/type"))));
		map_ring();
	}

	void install(const Expression &statements) override
	{
		const lwfp_filter program = {sizeof(program), 0, __u32(statements.size()), 0,
					     reinterpret_cast<uintptr_t>(statements.data())};
		const int number = ioctl(samples_.get(), LWFP_IOC_ADD_PROGRAM, &program);
		must(number > 0, "LWFP_IOC_ADD_PROGRAM");

		lwfp_site site = {SITE, COOKIE, 0, 0, 0, __u32(number), 0};
		const lwfp_sites request = {sizeof(request),
					    0,
					    getpid(),
					    1,
					    sizeof(site),
					    0,
					    reinterpret_cast<uintptr_t>(&site)};
		ioctl(samples_.get(), LWFP_IOC_REMOVE, &request);
		must(ioctl(samples_.get(), LWFP_IOC_ADD, &request) == 1, "LWFP_IOC_ADD");
	}

private:
	uint64_t unreadable() const override
	{
		lwfp_info info = {};
		info.size = sizeof(info);
		must(!ioctl(samples_.get(), LWFP_IOC_INFO, &info), "LWFP_IOC_INFO");
		return info.unreadable;
	}
};

// A sample's raw data is padded to a whole word.
bool agree(const Evaluation &kernel, const Evaluation &tool)
{
	return kernel.verdict == tool.verdict && kernel.hit.size() - tool.hit.size() < 8 &&
	       !kernel.hit.compare(0, tool.hit.size(), tool.hit);
}

void print(const char *who, const Evaluation &evaluation)
{
	printf("%s: verdict %d, hit", who, int(evaluation.verdict));
	for (const char byte : evaluation.hit)
		printf(" %02x", uint8_t(byte));
	printf("\n");
}

bool check_statements_agree(Engine &engine, OwnThread &thread, Generator &random, int programs)
{
	int verdicts[3] = {}, with_faults = 0;
	for (int round = 0; round < programs; round++) {
		const Expression statements = random.statements();
		engine.install(statements);
		for (int hit = 0; hit < HITS_A_PROGRAM; hit++) {
			for (uint64_t &value : thread.registers)
				value = random.value();
			const Evaluation kernel = engine.hit(thread);
			const Evaluation tool = interpret(statements, COOKIE, thread);
			if (!agree(kernel, tool)) {
				for (const lwfp_filter_insn &insn : statements)
					printf("op %u, imm %#llx\n", insn.op, insn.imm);
				print("kernel", kernel);
				print("interpreter", tool);
				return false;
			}
			verdicts[int(tool.verdict)]++;
			with_faults += !tool.hit.empty() && tool.hit[offsetof(lwfp_hit, faults)];
		}
	}
	printf("counted %d\nrejected %d\nunreadable %d\nwith_faults %d\n", verdicts[0], verdicts[1],
	       verdicts[2], with_faults);
	return true;
}

// The interpreter keeps no marks, so these are held to a model.
bool check_marks(Engine &engine, OwnThread &thread, Generator &random)
{
	engine.install({{LWFP_OP_REG, 0, PERF_REG_X86_DI},
			{LWFP_OP_MARK, 0, 0},
			{LWFP_OP_REG, 0, PERF_REG_X86_SI},
			{LWFP_OP_UNMARK, 0, 0},
			{LWFP_OP_OR, 0, 0},
			{LWFP_OP_REQUIRE, 0, 0}});
	std::set<uint64_t> marks;
	for (int hit = 0; hit < 200; hit++) {
		const uint64_t set = thread.registers[PERF_REG_X86_DI] = random.value() % 5;
		const uint64_t cleared = thread.registers[PERF_REG_X86_SI] = random.value() % 5;
		if ((engine.hit(thread).verdict == Verdict::Counted) !=
		    bool(marks.erase(cleared))) {
			printf("hit %d is wrong about mark %lu\n", hit, cleared);
			return false;
		}
		if (set)
			marks.insert(set);
	}
	return true;
}

} // namespace
} // namespace nee

int main(int argc, char **argv)
{
	using namespace nee;
	must(argc == 4, "usage: agreement bpf|lwfp SEED PROGRAMS");
	Generator random(std::stoull(argv[2]));

	auto *arena = reinterpret_cast<uint64_t *>(ARENA);
	must(mmap(arena, ARENA_BYTES, PROT_READ | PROT_WRITE,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == arena,
	     "mmap");
	random.fill(arena, ARENA_BYTES / sizeof(*arena));

	OwnThread thread;
	thread.has_vectors = !strcmp(argv[1], "lwfp");
	const std::unique_ptr<Engine> engine(
		thread.has_vectors ? static_cast<Engine *>(new LwfpEngine) : new BpfEngine);
	return !check_statements_agree(*engine, thread, random, std::stoi(argv[3])) ||
	       !check_marks(*engine, thread, random);
}
