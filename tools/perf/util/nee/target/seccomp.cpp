// SPDX-License-Identifier: GPL-2.0
#include "nee/target/seccomp.hpp"

#include <algorithm>
#include <cerrno>
#include <linux/bpf_common.h>
#include <linux/seccomp.h>
#include <map>
#include <set>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"
#include "nee/target/process.hpp"

namespace nee {
namespace {

using Word = std::optional<uint32_t>; // unset if it is not known

constexpr uint16_t RETURNS_ACCUMULATOR = 0x10, COPIES_TO_ACCUMULATOR = 0x80;
constexpr size_t SCRATCH_WORDS = 16;

Word load(const FilteredCall &call, uint32_t offset)
{
	if (offset == offsetof(seccomp_data, nr))
		return call.number;
	if (offset == offsetof(seccomp_data, arch))
		return arch::AUDIT_ARCHITECTURE;
	const size_t index = (offset - offsetof(seccomp_data, args)) / sizeof(uint64_t);
	if (index >= call.arguments.size() || !call.arguments[index])
		return std::nullopt;
	return *call.arguments[index] >> (offset % sizeof(uint64_t) * 8);
}

Word calculate(uint16_t operation, Word left, Word right)
{
	if (operation == BPF_AND && right == 0U)
		return 0;
	if (!left || !right)
		return std::nullopt;
	switch (operation) {
	case BPF_ADD:
		return *left + *right;
	case BPF_SUB:
		return *left - *right;
	case BPF_AND:
		return *left & *right;
	case BPF_OR:
		return *left | *right;
	case BPF_XOR:
		return *left ^ *right;
	case BPF_LSH:
		return *left << (*right & 31);
	case BPF_RSH:
		return *left >> (*right & 31);
	default:
		return std::nullopt;
	}
}

bool compare(uint16_t operation, uint32_t left, uint32_t right)
{
	return operation == BPF_JEQ   ? left == right
	       : operation == BPF_JGT ? left > right
	       : operation == BPF_JGE ? left >= right
				      : left & right;
}

// Zero without seccomp. Unset in strict mode, or if the thread has gone.
std::optional<uint64_t> count_filters(pid_t tid)
{
	const Result<std::string> status = read_file(format("/proc/%d/status", tid));
	if (!status)
		return std::nullopt;
	uint64_t mode = 0, count = 0;
	for (std::string_view rest = *status; !rest.empty();) {
		if (std::string_view line = take_line(rest); consume(line, "Seccomp:"))
			mode = parse_number(trim(line)).value_or(SECCOMP_MODE_STRICT);
		else if (consume(line, "Seccomp_filters:"))
			count = parse_number(trim(line)).value_or(0);
	}
	return mode && !count ? std::nullopt : std::optional(count);
}

// Filters are inherited and never removed. So two processes that have as many as their common
// ancestor have the same ones. What is run in a container gets those of its first process.
bool has_our_filters(pid_t tid, uint64_t count)
{
	const auto parent_of = [](pid_t pid) {
		const Result<ProcessStat> stat = read_process_stat(pid);
		return stat ? stat->parent : 0;
	};
	if (count_filters(getpid()) != count)
		return false;
	std::set<pid_t> ours;
	for (pid_t pid = getpid(); pid && ours.insert(pid).second;)
		pid = parent_of(pid);
	pid_t common = tid;
	while (common && !ours.count(common))
		common = parent_of(common);
	return count_filters(common ? common : 1) == count;
}

// A filter that asks for a tracer, when there is none, fails the call with ENOSYS and does not
// run it. Every verdict that forbids a call takes precedence over that one.
bool passes_our_filters(const FilteredCall &call)
{
	const FilterInstruction code[] = {{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0},
					  {BPF_JMP | BPF_JEQ, 0, 1, uint32_t(call.number)},
					  {BPF_RET, 0, 0, SECCOMP_RET_TRACE},
					  {BPF_RET, 0, 0, SECCOMP_RET_ALLOW}};
	const struct {
		uint16_t length;
		const FilterInstruction *code;
	} program = {std::size(code), code};
	const auto argument = [&](size_t index) { return call.arguments[index].value_or(0); };

	return !prctl(PR_SET_DUMPABLE, 0) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) &&
	       syscall(call.number, argument(0), argument(1), argument(2), argument(3), argument(4),
		       argument(5)) < 0 &&
	       errno == ENOSYS;
}

// In a child, since the filters may kill it.
bool try_our_filters(const FilteredCall &call)
{
	static std::map<std::pair<long, decltype(call.arguments)>, bool> verdicts;
	const auto [verdict, is_new] = verdicts.try_emplace({call.number, call.arguments}, false);
	void *page = is_new ? mmap(nullptr, PAGE_BYTES, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0)
			    : MAP_FAILED;
	if (page == MAP_FAILED)
		return verdict->second;

	const pid_t child = fork();
	if (!child) {
		*static_cast<bool *>(page) = passes_our_filters(call);
		_exit(0);
	}
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
	verdict->second = *static_cast<bool *>(page);
	munmap(page, PAGE_BYTES);
	return verdict->second;
}

} // namespace

SeccompFilter read_filter(pid_t tid, uint64_t program)
{
	struct {
		uint16_t length;
		uint64_t code;
	} header = {};
	read_memory(tid, program, &header, sizeof(header));
	SeccompFilter filter(header.length);
	const size_t size = filter.size() * sizeof(FilterInstruction);
	return read_memory(tid, header.code, filter.data(), size) == size ? filter
									  : SeccompFilter();
}

bool filter_allows(const SeccompFilter &filter, const FilteredCall &call)
{
	Word a = 0, x = 0, scratch[SCRATCH_WORDS];
	for (size_t next = 0; next < filter.size();) {
		const auto [code, if_true, if_false, constant] = filter[next++];
		const Word operand = BPF_SRC(code) == BPF_X ? x : constant;
		Word &slot = scratch[constant % SCRATCH_WORDS];
		switch (BPF_CLASS(code)) {
		case BPF_LD:
		case BPF_LDX:
			(BPF_CLASS(code) == BPF_LD ? a : x) =
				BPF_MODE(code) == BPF_ABS   ? load(call, constant)
				: BPF_MODE(code) == BPF_MEM ? slot
				: BPF_MODE(code) == BPF_IMM ? Word(constant)
							    : Word(sizeof(seccomp_data));
			break;
		case BPF_ST:
		case BPF_STX:
			slot = BPF_CLASS(code) == BPF_ST ? a : x;
			break;
		case BPF_ALU:
			a = calculate(BPF_OP(code), a, operand);
			break;
		case BPF_JMP:
			if (BPF_OP(code) == BPF_JA)
				next += constant;
			else if (a && operand)
				next += compare(BPF_OP(code), *a, *operand) ? if_true : if_false;
			else
				return false;
			break;
		case BPF_RET: {
			const Word action =
				calculate(BPF_AND, code & RETURNS_ACCUMULATOR ? a : constant,
					  SECCOMP_RET_ACTION_FULL);
			return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
		}
		default:
			a = x = code & COPIES_TO_ACCUMULATOR ? x : a;
		}
	}
	return false;
}

SeccompPolicy SeccompPolicy::of(pid_t tid, const FilterReader &read)
{
	SeccompPolicy policy;
	const std::optional<uint64_t> count = count_filters(tid);
	policy.known_ = count.has_value();
	for (unsigned index = 0; policy.known_ && index < *count; index++)
		policy.known_ = !policy.filters_.emplace_back(read(index)).empty();
	if (count && !policy.known_)
		policy.known_ = policy.same_as_ours_ = has_our_filters(tid, *count);
	return policy;
}

Status SeccompPolicy::check(const FilteredCall &call) const
{
	if (!known_)
		return Error{"it is confined by seccomp, and its filters cannot be read", EPERM};
	const auto allows = [&](const SeccompFilter &each) { return filter_allows(each, call); };
	if (same_as_ours_ ? try_our_filters(call)
			  : std::all_of(filters_.begin(), filters_.end(), allows))
		return {};
	return Error{format("its seccomp filter may forbid system call %ld", call.number), EPERM};
}

} // namespace nee
