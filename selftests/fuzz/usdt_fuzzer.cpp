// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include "nee/image/usdt/usdt_arguments.hpp"

void nee::fuzz(std::string_view input)
{
	const auto resolve = [](std::string_view symbol) -> Result<uint64_t> {
		assert(!symbol.empty());
		if (symbol.size() % 2)
			return MEMORY_BASE;
		return fail("there is no such symbol");
	};
	const Operands operands = compile_usdt_arguments(input, resolve);

	// The listing pairs them up.
	assert(operands.size() == split_usdt_arguments(input).size());
	for (const Operand &operand : operands) {
		if (operand.problem.empty())
			check_expression(operand.code);
		else
			assert(operand.code.empty());
	}
}
