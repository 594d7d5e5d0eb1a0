// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/instructions.hpp"

#include <capstone/capstone.h>
#include <cinttypes>

#include "nee/base/text.hpp"

namespace nee {

Status check_disassembler()
{
	return {};
}

Result<Instruction> instruction_holding(std::string_view code, uint64_t address, uint64_t offset)
{
	csh decoder;
	if (const cs_err error = cs_open(CS_ARCH_X86, CS_MODE_64, &decoder))
		return fail("Capstone: %s", cs_strerror(error));
	cs_option(decoder, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
	cs_insn *decoded = cs_malloc(decoder);

	const auto *bytes = reinterpret_cast<const uint8_t *>(code.data());
	size_t left = code.size();
	uint64_t next = address;
	std::optional<Instruction> found;
	while (!found && cs_disasm_iter(decoder, &bytes, &left, &next, decoded)) {
		if (next - address <= offset)
			continue;
		const std::string text = format("%s %s", decoded->mnemonic, decoded->op_str);
		found = {decoded->address - address, decoded->size, std::string(trim(text))};
	}
	cs_free(decoded, 1);
	cs_close(&decoder);

	if (!found)
		return fail("the bytes at +%#" PRIx64 " cannot be decoded", next - address);
	return *found;
}

} // namespace nee
