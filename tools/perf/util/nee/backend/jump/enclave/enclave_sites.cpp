// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/enclave/enclave_sites.hpp"

#include "nee/arch/x86_64/stubs/stub_cpu.hpp"
#include "nee/backend/jump/enclave/enclave_users.hpp"
#include "nee/expr/statements.hpp"

namespace nee {

Status check_enclave_site(const JumpSite &site, const SetOptions &options)
{
	if (options.yield == Yield::Recording)
		return fail("a jump takes no samples inside an enclave");
	if (site.request.semaphore)
		return fail("a jump raises no semaphore inside an enclave");
	if (arch::loads_by_system_call(site.statements))
		return fail("inside an enclave, a jump cannot read memory that may not be there");
	if (uses_marks(site.statements))
		return fail("inside an enclave, a jump cannot tell a call from a loop");
	if (site.job == JumpSite::Job::Count)
		return {};
	if (!arch::stubs_can_time_in_enclaves())
		return fail("this CPU has no clock inside an enclave, which came with SGX2");
	if (options.yield == Yield::Stream && options.has_general)
		return fail("inside an enclave, a jump does not know its thread's id");
	return {};
}

Result<const LibraryOs *> library_os_of(const Process &process, const SiteRequest &request)
{
	const LibraryOs *os = NEE_TRY(request.windows->library_os());
	// One that we do not know loads programs into such memory, and its fork may copy them.
	if (!os && process.mapping_at(request.address)->writable)
		return fail("the enclave can write that code, and may copy it into a child's");
	return os;
}

Status check_enclave_is_private(const Process &process, uint64_t address)
{
	const std::vector<Process> sharers = sharers_of_enclave(process, address);
	if (!sharers.empty())
		return fail("its enclave is shared with process %d", sharers.front().pid());
	return {};
}

Result<std::shared_ptr<HitRing>> map_enclave_ring(const Mapper &mapper, const Owner &owner,
						  uint32_t cells_each)
{
	// The process is stopped while they are allocated.
	constexpr uint64_t MOST_BYTES = 32 << 20, MOST_SHARD_BYTES = 8 << 20;
	const Mapper populating = [&](MemoryRequest request) {
		request.populated = true;
		return mapper(request);
	};
	return HitRing::map(populating, owner, cells_each,
			    std::min(MOST_SHARD_BYTES, MOST_BYTES / shard_count()));
}

StubAction enclave_action(const JumpSite &site, std::shared_ptr<const HitStore> store,
			  arch::StubSite memory, uint32_t number,
			  const std::function<void(arch::StubBody &)> &emit)
{
	arch::Emitter code(0);
	memory.address = site.request.address;
	memory.shared = true;
	arch::StubBody body(code, memory, site.statements);
	emit(body);
	body.finish();
	const auto call = [kept = std::move(store), number](arch::Emitter &stub,
							    arch::StubSite where) {
		arch::call_shared_body(stub, where, number);
	};
	return {call, 0, code.finish()};
}

StubAction enclave_counting(std::shared_ptr<const HitStore> store, const arch::Sharded &first,
			    uint32_t offset)
{
	const auto call = [kept = std::move(store), offset](arch::Emitter &stub,
							    arch::StubSite where) {
		arch::call_shared_counting(stub, where, offset);
	};
	return {call, 0, arch::shared_counting(first)};
}

} // namespace nee
