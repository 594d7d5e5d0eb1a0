// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include <set>

#include "nee/probe/hit_layout.hpp"
#include "nee/probe/scope.hpp"

namespace nee {
namespace {

void check(Result<Operands> operands)
{
	if (!operands)
		return check_error(operands.error());

	// They become the keys of one JSON object.
	std::set<std::string> names;
	for (const Operand &operand : *operands) {
		assert(!operand.name.empty() && names.insert(operand.name).second);
		assert(operand.code.empty() != operand.problem.empty());
	}
	Expression program;
	emit_operands(*operands, program);
	assert_statements(program);
}

} // namespace

void fuzz(std::string_view input)
{
	static const ProcessCode CODE(process_holding({}), {}, true);
	const CodeUnit unit{
		{}, std::make_shared<CodeSource>(CodeSource{"file", {}, {}, true}), 0, {}};
	SitePlan site;
	site.operands = sample_operands();
	const Scope scope{CODE, &unit, site};

	if (const Result<Operands> syntax = compile_fetch(input, nullptr); !syntax)
		return check_error(syntax.error());
	for (const SiteRole role : {SiteRole{true, false}, SiteRole{false, true}}) {
		site.role = role;
		check(compile_fetch(input, &scope));
	}
}

} // namespace nee
