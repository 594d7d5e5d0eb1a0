/* SPDX-License-Identifier: GPL-2.0 */
// Takes out the jumps that have become unsafe or useless since they were written.
#ifndef PERF_NEE_BACKEND_JUMP_RETREAT_HPP
#define PERF_NEE_BACKEND_JUMP_RETREAT_HPP

#include "nee/backend/jump/site_batch.hpp"

namespace nee {

struct Retreat {
	std::vector<SiteRequest> sites; // for the next back end
	std::string why_hits_were_missed;
};

// `waits` says that one of the process's threads is held until the sites have been passed on.
Retreat retreat_from_dangers(JumpProbe &probe, const Process &process, ProcessSites &sites,
			     bool waits);

} // namespace nee

#endif
