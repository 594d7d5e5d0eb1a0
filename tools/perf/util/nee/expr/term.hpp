/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_EXPR_TERM_HPP
#define PERF_NEE_EXPR_TERM_HPP

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>

#include "nee/expr/operand.hpp"

namespace nee {

// An expression under construction, for the runtimes that follow pointers at a hit.
struct Term : Expression {
	Term(Expression code) : Expression(std::move(code)) {}
	Term(uint64_t constant) : Expression{{LWFP_OP_CONST, 0, constant}} {}

	static Term in_register(uint8_t number) { return Expression{{LWFP_OP_REG, 0, number}}; }

	Term then(lwfp_op op, uint64_t immediate = 0) const
	{
		Term result = *this;
		result.push_back({op, 0, immediate});
		return result;
	}

	Term then(const Term &right) const
	{
		Term result = *this;
		result.insert(result.end(), right.begin(), right.end());
		return result;
	}

	Term with(lwfp_op op, const Term &right) const { return then(right).then(op); }
	Term operator+(const Term &right) const { return with(LWFP_OP_ADD, right); }
	Term operator-(const Term &right) const { return with(LWFP_OP_SUB, right); }
	Term operator*(const Term &right) const { return with(LWFP_OP_MUL, right); }
	Term operator&(const Term &right) const { return with(LWFP_OP_AND, right); }
	Term operator&&(const Term &right) const { return with(LWFP_OP_LAND, right); }
	Term operator||(const Term &right) const { return with(LWFP_OP_LOR, right); }
	Term operator!() const { return then(LWFP_OP_LNOT); }
	Term is(const Term &right) const { return with(LWFP_OP_EQ, right); }
	// Modulo 2^64.
	Term is_from(uint64_t least, uint64_t most) const
	{
		return (*this - least).with(LWFP_OP_LE, most - least);
	}
	// One, or unknown if it is zero.
	Term or_unknown() const { return *this || Term(uint64_t(0)).then(LWFP_OP_LOAD, 1); }

	// These are for an address.
	Term load(uint64_t offset, uint64_t size) const
	{
		return (*this + offset).then(LWFP_OP_LOAD, size);
	}
	// Whether those bytes are at that offset. Words may overlap, to need fewer.
	Term has_at(uint64_t offset, std::string_view bytes) const
	{
		size_t step = sizeof(uint64_t);
		std::optional<Term> same;
		while (step > bytes.size())
			step /= 2;
		for (size_t next = 0; next < bytes.size(); next += step) {
			const size_t at = std::min(next, bytes.size() - step);
			uint64_t word = 0;
			memcpy(&word, &bytes[at], step);
			const Term test = load(offset + at, step).is(word);
			same = same ? *same && test : test;
		}
		return same.value_or(Term(1));
	}
};

} // namespace nee

#endif
