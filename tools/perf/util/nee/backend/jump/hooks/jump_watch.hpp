/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_HOOKS_JUMP_WATCH_HPP
#define PERF_NEE_BACKEND_JUMP_HOOKS_JUMP_WATCH_HPP

#include "nee/backend/jump/jump_targets.hpp"
#include "nee/backend/watch.hpp"

namespace nee {

// The targets must outlive it.
Result<std::unique_ptr<Watch>> watch_by_jumps(JumpTargets &targets, const WatchOptions &options);

} // namespace nee

#endif
