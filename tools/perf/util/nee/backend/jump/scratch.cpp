// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/scratch.hpp"

#include "nee/arch/x86_64/stubs/stub_layout.h"

namespace nee {

Result<Scratch> Scratch::map(const Mapper &mapper, const Owner &owner)
{
	Scratch scratch{};
	scratch.private_ = NEE_TRY(mapper({SCRATCH_BYTES}));
	scratch.shared_ =
		NEE_TRY(SharedBlock::map(mapper, owner.name_beside(scratch.private_), PAGE_BYTES));
	return scratch;
}

void Scratch::describe(arch::StubSite &site) const
{
	site.scratch = private_.start;
	site.shared_bytes = shared_.address(0);
}

bool Scratch::allows_system_calls() const
{
	return !__atomic_load_n(shared_.bytes(STUB_NO_SYSTEM_CALLS), __ATOMIC_RELAXED);
}

void Scratch::forbid_system_calls() const
{
	__atomic_store_n(shared_.bytes(STUB_NO_SYSTEM_CALLS), 1, __ATOMIC_SEQ_CST);
}

bool Scratch::allows_clock() const
{
	return !__atomic_load_n(shared_.bytes(STUB_NO_CLOCK), __ATOMIC_RELAXED);
}

} // namespace nee
