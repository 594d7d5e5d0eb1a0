/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_JUMP_PAUSE_HPP
#define PERF_NEE_BACKEND_JUMP_PAUSE_HPP

#include <optional>

#include "nee/backend/jump/enclave/enclave_users.hpp"
#include "nee/backend/jump/journal.hpp"
#include "nee/backend/jump/shared_block.hpp"

namespace nee {

// Stops a process when a piece of work first needs that, and keeps each stop short.
class Pause {
public:
	explicit Pause(const Process &process) : process_(process) {}

	const Process &process() const { return process_; }
	// Once it has failed, it does not try again.
	Result<StoppedProcess *> hold();
	void release();
	// Call it between the steps of a long job.
	void release_if_long();
	// Lets threads run on from where they are in the way. False once that has been tried
	// enough.
	bool wait_for_threads();
	// Likewise, for the seconds that a library OS can take to load code or to fork.
	bool wait_for_loader();

	// Whether a thread may go on at one of these addresses. It holds the process.
	Result<bool> may_resume_in(const Range &range);
	// It holds the process, and the result lasts until that is released.
	Result<const EnclaveThreads *> enclave_threads();
	Mapper mapper();
	// What the state of the process asks of any window.
	WindowLimits window_limits(uint32_t needed);

	// These work whether it is held or not, and see memory as it really is.
	CodeReader reader();
	Status write(uint64_t address, std::string_view bytes);
	// A USDT semaphore, which is never taken below zero.
	Status add_to_semaphore(uint64_t address, int step);

private:
	const Process &process_;
	std::unique_ptr<StoppedProcess> stopped_;
	std::optional<Error> refusal_;
	std::optional<Result<std::vector<uint64_t>>> resume_points_;
	std::optional<Result<EnclaveThreads>> enclave_threads_;
	std::optional<WindowLimits> limits_;
	uint64_t since_ = 0;
	unsigned steps_ = 0; // since the stop became long
	unsigned waits_ = 0, loader_waits_ = 0;
};

} // namespace nee

#endif
