// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/boundary.hpp"

#include <cinttypes>

#include "nee/arch/x86_64/instructions.hpp"

namespace nee {
namespace {

constexpr uint64_t MAX_OFFSET = 64 << 20;

// An ELF's code is taken from its file, where no debugger has left breakpoints.
Result<Instruction> decode(const Process &process, const CodeUnit &unit, const Symbol &symbol,
			   uint64_t offset)
{
	if (offset > MAX_OFFSET || (symbol.size && offset >= symbol.size))
		return fail("it is past the end of the function, which has %#" PRIx64 " bytes",
			    symbol.size);
	const uint64_t size =
		std::min(offset + MAX_INSTRUCTION_BYTES, symbol.size ? symbol.size : UINT64_MAX);
	const uint64_t linked = symbol.address - unit.bias;
	std::string code;
	if (unit.source->elf)
		code = unit.source->elf->bytes_at({linked, linked + size});
	if (code.empty())
		code = process.read({symbol.address, symbol.address + size});
	return instruction_holding(code, symbol.address, offset);
}

Status check_start(const Symbol &symbol, const Instruction &holder, uint64_t offset)
{
	if (holder.offset == offset)
		return {};
	return fail("it is in the middle of an instruction, '%s' at %s+%#" PRIx64
		    "; the next starts at +%#" PRIx64,
		    holder.text.c_str(), std::string(symbol.name).c_str(), holder.offset,
		    holder.offset + holder.size);
}

} // namespace

Status check_offset(const Process &process, const CodeUnit &unit, const Symbol &symbol,
		    uint64_t offset)
{
	if (!offset)
		return {};
	return check_start(symbol, NEE_TRY(decode(process, unit, symbol, offset)), offset);
}

Status check_address(const ProcessCode &code, uint64_t address)
{
	CodeRef home;
	std::optional<Symbol> function, data;
	code.for_each([&](const CodeRef &unit) {
		if (!unit->holds(address))
			return;
		for_each_symbol(*unit, [&](const Symbol &symbol) {
			if (address - symbol.address >= symbol.size)
				return;
			if (symbol.kind == Symbol::Kind::Data) {
				data = symbol;
			} else if (!function || symbol.address > function->address) {
				function = symbol;
				home = unit;
			}
		});
	});
	if (!function && data)
		return fail("it is in %s, which is data", std::string(data->name).c_str());
	if (!function)
		return {};
	const uint64_t offset = address - function->address;
	if (offset)
		NEE_CHECK(check_disassembler());
	const Result<Instruction> holder = decode(code.process(), *home, *function, offset);
	return holder ? check_start(*function, *holder, offset) : Status();
}

} // namespace nee
