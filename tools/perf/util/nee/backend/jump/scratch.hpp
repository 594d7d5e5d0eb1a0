/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_SCRATCH_HPP
#define PERF_NEE_BACKEND_JUMP_SCRATCH_HPP

#include "nee/arch/x86_64/stubs/stub_body.hpp"
#include "nee/backend/jump/owner.hpp"
#include "nee/backend/jump/shared_block.hpp"

namespace nee {

// What stubs that do more than count keep for themselves, for all probes of a process: its id,
// the calls in progress, marks, and whether it has forbidden itself something that they do.
class Scratch {
public:
	static Result<Scratch> map(const Mapper &mapper, const Owner &owner);

	void describe(arch::StubSite &site) const;
	bool is_in(const Process &process) const { return shared_.is_in(process); }

	bool allows_system_calls() const;
	void forbid_system_calls() const;
	bool allows_clock() const;

private:
	Range private_;
	SharedBlock shared_;
};

} // namespace nee

#endif
