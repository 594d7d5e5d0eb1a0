// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/hooks/system_hooks.hpp"

#include <gelf.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/backend/jump/c_library.hpp"
#include "nee/image/flow/system_call_sites.hpp"

namespace nee {
namespace {

using namespace arch;

constexpr uint64_t FIRST_ERRNO = -4095ULL;

Expression operator+(Expression left, const Expression &right)
{
	left.insert(left.end(), right.begin(), right.end());
	return left;
}

Expression op(lwfp_op code, uint64_t operand = 0)
{
	return {{code, 0, operand}};
}

Expression reg(uint8_t number)
{
	return op(LWFP_OP_REG, number);
}

Expression with(const Expression &left, lwfp_op code, uint64_t constant)
{
	return left + op(LWFP_OP_CONST, constant) + op(code);
}

Expression is(const Expression &value, uint32_t constant)
{
	return with(value + op(LWFP_OP_ZEXT, 32), LWFP_OP_EQ, constant);
}

Expression both(const Expression &one, const Expression &other)
{
	return one + other + op(LWFP_OP_LAND);
}

Expression any(const std::vector<Expression> &conditions)
{
	Expression code = conditions.front();
	for (size_t index = 1; index < conditions.size(); index++)
		code = code + conditions[index] + op(LWFP_OP_LOR);
	return code;
}

HookStub stub(SystemKey key, const Expression &condition, const std::vector<Expression> &values)
{
	Expression statements = condition.empty() ? condition : condition + op(LWFP_OP_REQUIRE);
	for (const Expression &value : values)
		statements = statements + value + op(LWFP_OP_EMIT);
	return {0, 0, key, statements};
}

// For a function that makes any call. `registers` hold its number and arguments.
HookStub before_any_call(const uint8_t *registers)
{
	const Expression number = reg(registers[0]);
	const Expression maps = any(
		{is(number, SYS_MMAP), is(number, SYS_MPROTECT), is(number, SYS_PKEY_MPROTECT)});
	return stub(BEFORE_CALL,
		    any({is(number, SYS_EXECVE), is(number, SYS_EXECVEAT), is(number, SYS_SECCOMP),
			 both(is(number, SYS_PRCTL), is(reg(registers[1]), PR_SET_SECCOMP)),
			 both(maps, with(reg(registers[3]), LWFP_OP_AND, PROT_EXEC))}),
		    {number, reg(registers[1]), reg(registers[2]), reg(registers[3])});
}

SystemHook hook_at(const SystemCallSite &site, const WatchOptions &options)
{
	const auto argument = [](size_t index) { return reg(SYSTEM_CALL_REGISTERS[index]); };
	const Expression number = op(LWFP_OP_CONST, site.number), result = reg(RESULT_REGISTERS[0]),
			 succeeded = with(result, LWFP_OP_LT, FIRST_ERRNO),
			 executable = with(argument(2), LWFP_OP_AND, PROT_EXEC),
			 in_child = result + op(LWFP_OP_LNOT);
	const auto new_code = [&](const Expression &condition, const Expression &start,
				  size_t length) {
		return SystemHook{
			site.after, HookRole::Maps,
			stub(NEW_CODE, both(condition, succeeded), {start, argument(length)})};
	};
	const Expression library_data =
		both(with(argument(2), LWFP_OP_AND, PROT_WRITE),
		     is(with(argument(3), LWFP_OP_AND, MAP_TYPE | MAP_FIXED | MAP_ANONYMOUS),
			MAP_PRIVATE | MAP_FIXED));

	switch (site.number) {
	case SYS_MMAP:
		return new_code(options.data_mappings ? any({executable, library_data})
						      : executable,
				result, 1);
	case SYS_MPROTECT:
	case SYS_PKEY_MPROTECT:
		return new_code(executable, argument(0), 1);
	case SYS_MREMAP:
		// Allocators let the kernel choose. A program that replaces its text does not.
		return new_code(with(argument(3), LWFP_OP_AND, MREMAP_FIXED), result, 2);
	case SYS_CLONE:
		return {site.after, HookRole::Spare,
			stub(FORKED,
			     both(in_child, is(with(argument(0), LWFP_OP_AND, CLONE_THREAD), 0)),
			     {})};
	case SYS_FORK:
	case SYS_VFORK:
		return {site.after, HookRole::Spare, stub(FORKED, in_child, {})};
	case SYS_EXIT_GROUP:
		return {site.function, HookRole::Spare, stub(BEFORE_CALL, {}, {number})};
	case SYS_PRCTL:
		// If the function is not prctl() itself, its arguments will not fit.
		return {site.function, HookRole::Guard,
			stub(BEFORE_CALL, is(argument(0), PR_SET_SECCOMP),
			     {number, argument(0), argument(1), argument(2)})};
	default:
		return {site.before, HookRole::Execs, stub(BEFORE_CALL, {}, {number})};
	}
}

bool is_dynamic_linker(const ElfImage &elf)
{
	return is_named(elf.path(), {"ld-linux", "ld-2."});
}

bool has_c_library(const ElfImage &elf)
{
	if (is_c_library(elf.path()))
		return true;
	GElf_Phdr segment;
	for (int index = 0; gelf_getphdr(elf.handle(), index, &segment); index++) {
		if (segment.p_type == PT_INTERP)
			return false;
	}
	return elf.is_program();
}

} // namespace

bool makes_system_calls(const ElfImage &elf)
{
	return is_dynamic_linker(elf) || has_c_library(elf) || elf.go_functions();
}

SystemHooks system_hooks_for(const ElfImage &elf, const WatchOptions &options)
{
	// The dynamic linker's mmap is needed in any case, to hook the C library in time.
	std::set<long> numbers;
	SystemHooks found;
	if (is_dynamic_linker(elf)) {
		numbers = {SYS_MMAP};
	} else if (has_c_library(elf)) {
		numbers = {SYS_EXECVE, SYS_EXECVEAT, SYS_EXIT_GROUP, SYS_PRCTL};
		if (options.inherit)
			numbers.insert({SYS_CLONE, SYS_FORK, SYS_VFORK});
		if (!options.execs_only)
			numbers.insert({SYS_MMAP, SYS_MPROTECT, SYS_PKEY_MPROTECT, SYS_MREMAP});
		if (const uint64_t function = find_syscall_function(elf))
			found.hooks.push_back(
				{function, HookRole::Guard, before_any_call(ARGUMENT_REGISTERS)});
	}
	if (!numbers.empty()) {
		for (const SystemCallSite &site : find_system_calls(elf, numbers))
			found.hooks.push_back(hook_at(site, options));
	}
	found.cover_program = !is_dynamic_linker(elf) && !found.hooks.empty();

	// A goroutine has room on its stack at these calls, if not at all others.
	if (elf.go_functions()) {
		HookStub any_call = before_any_call(GO_ARGUMENT_REGISTERS);
		any_call.only_calls = {SYS_EXECVE, SYS_EXECVEAT, SYS_SECCOMP,	   SYS_PRCTL,
				       SYS_MMAP,   SYS_MPROTECT, SYS_PKEY_MPROTECT};
		const std::vector<Range> calls = find_go_system_calls(elf);
		for (const Range &call : calls)
			found.hooks.push_back({call.start, HookRole::Guard, any_call, call});
		if (calls.empty())
			found.hooks.push_back({0, HookRole::Guard});
		found.cover_program = true;
	}
	return found;
}

} // namespace nee
