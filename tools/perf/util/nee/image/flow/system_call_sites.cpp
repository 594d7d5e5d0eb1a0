// SPDX-License-Identifier: GPL-2.0
#include "nee/image/flow/system_call_sites.hpp"

#include <cstring>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/arch/x86_64/seccomp_code.hpp"
#include "nee/base/text.hpp"
#include "nee/image/flow/code_map.hpp"
#include "nee/image/go_functions.hpp"

namespace nee {
namespace {

constexpr std::string_view SYSCALL = "\x0f\x05";
constexpr uint8_t MOVE_CONSTANT = 0xb8, MOVE_REGISTER = 0x89, NUMBER_REGISTER = 0;
constexpr size_t MOVE_CONSTANT_BYTES = 5;
// How far before a system call its number may be loaded.
constexpr size_t NUMBER_REACH = 96;

// The number in the last instruction that may be a move of one of `numbers` to a register.
std::optional<long> number_in(std::string_view code, const std::set<long> &numbers)
{
	for (size_t end = code.size(); end >= MOVE_CONSTANT_BYTES; end--) {
		uint32_t constant;
		memcpy(&constant, &code[end - sizeof(constant)], sizeof(constant));
		if ((uint8_t(code[end - MOVE_CONSTANT_BYTES]) & ~7) == MOVE_CONSTANT &&
		    numbers.count(constant))
			return constant;
	}
	return std::nullopt;
}

// It follows constants from one instruction to the next in memory, whatever the branches.
void add_calls_in(const ElfImage &elf, const Range &function, const std::set<long> &numbers,
		  std::vector<SystemCallSite> &sites)
{
	const std::string_view code = elf.bytes_at(function);
	std::optional<long> constants[arch::Encoding::NONE + 1];
	uint64_t loaded_at = 0;
	for (size_t at = 0; at < code.size();) {
		const arch::Encoding one = arch::encoding_of(code.substr(at));
		const bool is_call = starts_with(code.substr(at), SYSCALL);
		if (!one)
			return;
		const uint64_t address = function.start + std::exchange(at, at + one.size);
		std::optional<long> &number = constants[NUMBER_REGISTER];
		if (is_call && number && numbers.count(*number))
			sites.push_back({*number, function.start, loaded_at, function.start + at});

		const bool is_plain = !one.map && !one.vector;
		if (is_plain && (one.opcode & ~7) == MOVE_CONSTANT) {
			constants[one.reg] = one.immediate;
			loaded_at = one.reg == NUMBER_REGISTER ? address : loaded_at;
		} else if (is_plain && one.opcode == MOVE_REGISTER) {
			constants[one.rm] = constants[one.reg];
			loaded_at = one.rm == NUMBER_REGISTER ? address : loaded_at;
		} else if (is_call || one.is_call()) {
			number.reset();
		}
	}
}

} // namespace

std::vector<SystemCallSite> find_system_calls(const ElfImage &elf, const std::set<long> &numbers)
{
	const std::unique_ptr<CodeMap> map = map_image(elf);
	const GoFunctions *go = elf.go_functions();
	std::vector<SystemCallSite> sites;
	for (const Range &range : elf.code_ranges()) {
		const std::string_view code = elf.bytes_at(range);
		uint64_t done = 0;
		for (size_t at = 0; (at = code.find(SYSCALL, at + 1)) != code.npos;) {
			const uint64_t address = range.start + at;
			const auto last = [&](size_t size) {
				return code.substr(at - std::min(at, size), std::min(at, size));
			};
			if (address < done || !number_in(last(NUMBER_REACH), numbers) ||
			    (go && go->holding(address)))
				continue;
			if (const std::optional<CodePart> part = map->part_at(address)) {
				add_calls_in(elf, *part, numbers, sites);
				done = part->end;
			} else if (const auto number =
					   number_in(last(MOVE_CONSTANT_BYTES), numbers)) {
				sites.push_back({*number, 0, address - MOVE_CONSTANT_BYTES,
						 address + SYSCALL.size()});
			}
		}
	}
	return sites;
}

uint64_t find_syscall_function(const ElfImage &elf)
{
	for (const Symbol &symbol : elf.symbols()) {
		if (symbol.name == "syscall" && symbol.kind == Symbol::Kind::Code)
			return symbol.address;
	}
	for (const Range &range : elf.code_ranges()) {
		if (const size_t at = elf.bytes_at(range).find(arch::SYSCALL_FUNCTION_START);
		    at != std::string_view::npos)
			return range.start + at;
	}
	return 0;
}

std::vector<Range> find_go_system_calls(const ElfImage &elf)
{
	constexpr std::string_view START = "\x49\x89\xf2\x48\x89\xfa"; // two arguments are moved
	const GoFunctions &go = *elf.go_functions();
	const auto makes_call = [&](uint64_t address) {
		const GoFunction *callee = go.holding(address);
		return callee && ends_with(callee->name, ".Syscall6") &&
		       elf.bytes_at({address, address + START.size()}) == START;
	};
	std::vector<Range> calls;
	for (const GoFunction &function : go.all()) {
		if (!starts_with(function.name, "syscall."))
			continue;
		for (uint64_t at = function.start; at < function.end;) {
			const arch::Encoding one =
				arch::encoding_of(elf.bytes_at({at, function.end}));
			if (!one)
				break;
			if (one.kind == arch::Encoding::Kind::Call && makes_call(one.target(at)))
				calls.push_back({at, at + one.size});
			at += one.size;
		}
	}
	return calls;
}

} // namespace nee
