/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_JUMP_SET_HPP
#define PERF_NEE_BACKEND_JUMP_JUMP_SET_HPP

#include "nee/backend/jump/jump_targets.hpp"

namespace nee {

// `number` is unlike that of any other set of the run.
std::unique_ptr<SiteSet> create_jump_set(JumpTargets &targets, const SetOptions &options,
					 uint64_t number);

} // namespace nee

#endif
