/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tool's side of the page through which hooks report (arch/x86_64/stubs/stub_hook.hpp). Each
 * program has one, which its forked children share. The target is given no descriptor, so a
 * thread of the tool waits for the bell and passes it on to the event loop.
 */
#ifndef PERF_NEE_BACKEND_JUMP_HOOKS_MAILBOX_HPP
#define PERF_NEE_BACKEND_JUMP_HOOKS_MAILBOX_HPP

#include <atomic>
#include <pthread.h>
#include <unistd.h>

#include "nee/arch/x86_64/stubs/stub_hook.hpp"
#include "nee/backend/jump/owner.hpp"
#include "nee/backend/jump/shared_block.hpp"
#include "nee/target/seccomp.hpp"

namespace nee {

class Mailbox {
public:
	// The target wrote the message, so none of it can be trusted.
	struct Letter : arch::HookMessage {
		size_t slot = 0;
	};

	// What a hook calls.
	static std::vector<FilteredCall> system_calls();
	// `bell` is an eventfd, which is raised whenever there may be something to take().
	static Result<std::shared_ptr<Mailbox>> map(const Mapper &mapper, const Owner &owner,
						    int bell);
	Mailbox(const Mailbox &) = delete;
	Mailbox &operator=(const Mailbox &) = delete;
	~Mailbox();

	const SharedBlock &block() const { return block_; }
	// The futex at which a letter's thread sleeps, in the target.
	uint64_t address_of(const Letter &letter) const;

	// The letters that have come since the last call. Each must be answered.
	std::vector<Letter> take();
	void answer(const Letter &letter);
	// Whether a thread has given up waiting since the last call. Hooks then do not wait, until
	// this is called, and the letters that were there are thrown away.
	bool was_abandoned();
	// From now on, hooks neither wait nor make system calls.
	void close();
	bool is_open() const { return !closed_; }

private:
	Mailbox(SharedBlock block, int bell) : block_(std::move(block)), bell_(bell) {}
	static void *listen(void *mailbox);
	arch::MailboxPage &page() const;

	const pid_t tool_ = getpid();
	const SharedBlock block_;
	const int bell_;
	std::optional<pthread_t> listener_;
	uint32_t listener_id_ = 0;
	std::atomic<bool> rung_{false}, closed_{false};
	uint64_t taken_ = 0; // a bit for each slot whose letter has not been answered
};

} // namespace nee

#endif
