/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Jump probes: a five-byte jump to a stub in the target's own memory, so that a hit never enters
 * the kernel. They need only a debugger's rights. Documentation/tools/perf-nee/jump-probes.rst
 * has the guarantees, and how each is kept.
 *
 *   jump_set         a probe's sites, and what their stubs are to do
 *   jump_targets     what the probes share in each process
 *   patched_process  the windows of one process; patching.cpp writes them
 *   stub_region      where stubs live, with the journal by which removal undoes them
 *   enclave/         what differs inside a debug enclave
 *   hit_store        counters; call_timers and hit_ring are the other stores
 */
#ifndef PERF_NEE_BACKEND_JUMP_JUMP_HPP
#define PERF_NEE_BACKEND_JUMP_JUMP_HPP

#include "nee/backend/backend.hpp"
#include "nee/backend/diagnosis.hpp"

namespace nee {

Result<std::unique_ptr<Backend>> open_jump();
Ability diagnose_jump();

} // namespace nee

#endif
