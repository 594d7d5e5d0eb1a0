/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the words of a filter or a fetch refer to. The parsers know only the syntax; their
 * caller knows the CPU, the process and the site, and answers for them through a scope.
 */
#ifndef PERF_NEE_EXPR_NAME_SCOPE_HPP
#define PERF_NEE_EXPR_NAME_SCOPE_HPP

#include <optional>
#include <string>
#include <string_view>

#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// Named values. As it stands it has no registers, which suits a tracepoint.
class NameScope {
public:
	// With null `operands`, only the syntax is checked, and any name is accepted.
	explicit NameScope(const Operands *operands) : operands_(operands) {}
	virtual ~NameScope() = default;

	const Operands *operands() const { return operands_; }
	// The name is in lower case. A vector register is a Float.
	virtual std::optional<Operand> find_register(std::string_view) const { return {}; }
	// The registers' names, for a message; empty if there are none.
	virtual std::string register_list(bool /* with_vectors */) const { return {}; }

private:
	const Operands *operands_;
};

// A fetch can also refer to a call's stack and arguments, and to variables.
class FetchScope : public NameScope {
public:
	struct Variable {
		uint64_t address;
		uint64_t size;
	};

	using NameScope::NameScope;

	virtual Expression stack_pointer() const = 0;			    // $stack
	virtual Result<Operand> argument(uint64_t position) const = 0;	    // $argN, from 1
	virtual Result<Operand> return_value() const = 0;		    // $retval
	virtual Result<Variable> variable(std::string_view name) const = 0; // @NAME
	virtual Result<uint64_t> file_offset(uint64_t offset) const = 0;    // @+OFFSET
};

} // namespace nee

#endif
