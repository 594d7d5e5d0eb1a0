/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_FUZZ_HPP
#define PERF_NEE_FUZZ_HPP

#include <cassert>
#include <string_view>

#include "nee/expr/operand.hpp"
#include "nee/target/process.hpp"

namespace nee {

// Each fuzzer defines it, and asserts what must hold of any input.
void fuzz(std::string_view input);

// The rules of <linux/lwfp.h>, for one value or for a site's statements.
void check_expression(const Expression &code);
void assert_statements(const Expression &code);
// A message must be fit to show.
void check_error(const Error &error);

// A value of each kind, as a site might offer them.
const Operands &sample_operands();

// This process, which seems to hold `bytes` at MEMORY_BASE and nothing else.
constexpr uint64_t MEMORY_BASE = 0x400000;
Process process_holding(std::string_view bytes);

// An empty file in memory, to append to.
Fd new_file();
void append(const Fd &file, std::string_view bytes);

} // namespace nee

#endif
