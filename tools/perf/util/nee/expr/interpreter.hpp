/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Runs a site's statements in the tool, where neither LWFP nor BPF can run them at the hit.
 * The results are those of kernel/events/lwfp_program.c, which defines the language.
 */
#ifndef PERF_NEE_EXPR_INTERPRETER_HPP
#define PERF_NEE_EXPR_INTERPRETER_HPP

#include <optional>
#include <string>
#include <string_view>

#include "nee/expr/operand.hpp"

namespace nee {

// What is known of a thread at a hit.
class ThreadState {
public:
	virtual ~ThreadState() = default;

	// The value that LWFP_OP_REG, LWFP_OP_VECTOR or LWFP_OP_SEGMENT pushes, if it is known.
	virtual std::optional<uint64_t> read_register(const lwfp_filter_insn &insn) const = 0;
	// The bytes from the address up to the first that cannot be read.
	virtual std::string_view memory_at(uint64_t address) const = 0;
};

struct Evaluation {
	enum class Verdict {
		Counted,
		Rejected,  // a condition is false
		Unreadable // a condition needs something that is not known
	};

	Verdict verdict{};
	std::string hit; // a struct lwfp_hit and its strings; empty unless it is Counted
};

// The statements must have passed check_statements(). It keeps no marks, so none is ever set.
Evaluation interpret(const Expression &statements, uint64_t cookie, const ThreadState &thread);

} // namespace nee

#endif
