// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include "nee/probe/scope.hpp"

void nee::fuzz(std::string_view input)
{
	const Result<bool> needs_names = filter_needs_names(input);
	const Result<Expression> code = compile_filter(input, sample_operands());
	if (code)
		check_expression(*code);
	else
		check_error(code.error());

	if (!needs_names || *needs_names)
		return;
	// The kernel gets it as a set's filter, which can read only registers.
	const Result<Expression> plain = compile_filter(input, {});
	assert(plain);
	for (const lwfp_filter_insn &insn : *plain)
		assert(insn.op <= LWFP_OP_SGE);
}
