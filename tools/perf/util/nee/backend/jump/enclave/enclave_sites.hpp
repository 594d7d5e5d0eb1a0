/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a stub can do inside an enclave, where there are no system calls and little room. It
 * counts, or streams values that are in registers. Calls are timed by the tool, from that stream.
 */
#ifndef PERF_NEE_BACKEND_JUMP_ENCLAVE_ENCLAVE_SITES_HPP
#define PERF_NEE_BACKEND_JUMP_ENCLAVE_ENCLAVE_SITES_HPP

#include "nee/backend/jump/site_batch.hpp"

namespace nee {

Status check_enclave_site(const JumpSite &site, const SetOptions &options);

// The one that has loaded the site's code, or null. Fails if the code can have no jump.
Result<const LibraryOs *> library_os_of(const Process &process, const SiteRequest &request);

// Fails if the code at the address may run in another process too, which lacks our memory.
Status check_enclave_is_private(const Process &process, uint64_t address);

// A page fault inside an enclave is an exit, so this ring has its pages from the start.
Result<std::shared_ptr<HitRing>> map_enclave_ring(const Mapper &mapper, const Owner &owner,
						  uint32_t cells_each);

// `emit` adds to a body what is to happen at a hit, and is given `number` by the site.
StubAction enclave_action(const JumpSite &site, std::shared_ptr<const HitStore> store,
			  arch::StubSite memory, uint32_t number,
			  const std::function<void(arch::StubBody &)> &emit);
// For a site that has no condition. `offset` is that of its counter from `first`.
StubAction enclave_counting(std::shared_ptr<const HitStore> store, const arch::Sharded &first,
			    uint32_t offset);

} // namespace nee

#endif
