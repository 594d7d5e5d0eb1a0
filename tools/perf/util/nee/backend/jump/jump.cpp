// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/jump.hpp"

#include <csignal>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/backend/jump/enclave/enclave_users.hpp"
#include "nee/backend/jump/hooks/jump_watch.hpp"
#include "nee/backend/jump/jump_set.hpp"
#include "nee/backend/managed_set.hpp"
#include "nee/backend/shared_code.hpp"

namespace nee {
namespace {

Status try_jump();

class JumpBackend final : public Backend {
public:
	Traits traits() const override
	{
		Traits traits{"jump"};
		traits.fast = true;
		return traits;
	}

	void insist() override { targets_.let_jumps_span(); }

	Status accepts(const Process &process, uint64_t address) const override
	{
		if (is_in_enclave(process, address) && process.mapping_at(address)->executable)
			return {};
		NEE_CHECK(check_plain_code(process, address));
		if (is_shared_code(process, *process.mapping_at(address)))
			return fail("a jump cannot go in memory that is shared");
		return {};
	}

	Result<std::unique_ptr<SiteSet>> create_set(const SetOptions &options) override
	{
		return create_jump_set(targets_, options, ++sets_);
	}

	size_t read(pid_t tid, uint64_t address, void *buffer, size_t size,
		    const Process::MemoryReader &below) override
	{
		size = below(tid, address, buffer, size);
		if (const JumpTarget *target = targets_.find(tid))
			target->patched.undo_in(address, static_cast<char *>(buffer), size);
		return size;
	}

	void scan(const Process &process) override { targets_.scan(process); }

	Status make_way(const Process &process, uint64_t address, bool patches) override
	{
		return targets_.of(process).patched.make_way(process, address, patches);
	}

	void exit(pid_t pid) override { targets_.exit(pid); }

	Result<std::unique_ptr<Watch>> watch(const WatchOptions &options) override
	{
		// A command inherits the tool's seccomp filter, which may rule stubs out.
		if (!options.running && prctl(PR_GET_SECCOMP) > 0)
			NEE_CHECK(try_jump());
		return watch_by_jumps(targets_, options);
	}

private:
	JumpTargets targets_;
	uint64_t sets_ = 0;
};

// Stops a child, and has it map a page of stubs.
Status try_jump()
{
	const pid_t child = fork();
	if (child < 0)
		return fail_errno("cannot fork");
	while (!child)
		pause();
	const auto inject = [&]() -> Status {
		const auto process = NEE_TRY(Process::open(child));
		const uint64_t place =
			free_place_near(process.mappings(), uintptr_t(try_jump), PAGE_BYTES);
		Pause stop(process);
		NEE_CHECK(SharedBlock::map(stop.mapper(), Owner::this_process().name_for(STUBS),
					   PAGE_BYTES, place));
		return {};
	};
	Status outcome = inject();
	kill(child, SIGKILL);
	waitpid(child, nullptr, 0);
	return outcome;
}

} // namespace

Result<std::unique_ptr<Backend>> open_jump()
{
	return std::unique_ptr<Backend>(new JumpBackend);
}

Ability diagnose_jump()
{
	const Status tried = try_jump();
	return {"jumps", "probe any number of sites in nanoseconds, without root",
		tried ? Diagnosis()
		      : Diagnosis{tried.error().message,
				  "allow this user to debug the target, as for gdb"}};
}

} // namespace nee
