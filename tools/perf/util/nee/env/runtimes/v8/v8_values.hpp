/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_VALUES_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_VALUES_HPP

#include "nee/env/runtimes/v8/v8_heap.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// The JavaScript value in the word that `word` leaves.
Operand v8_value(std::string name, Expression word, std::shared_ptr<const V8Roots> roots,
		 const V8Layout &layout);

} // namespace nee

#endif
