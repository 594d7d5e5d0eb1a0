/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The one kind of stub that waits. It leaves a message in a mailbox, which is a page that it
 * shares with the tool, rings the bell, and sleeps until the tool has freed the message's slot.
 * It goes on at once if the mailbox has no reader, and takes the reader for gone after a while.
 */
#ifndef PERF_NEE_ARCH_X86_64_STUBS_STUB_HOOK_HPP
#define PERF_NEE_ARCH_X86_64_STUBS_STUB_HOOK_HPP

#include "nee/arch/x86_64/stubs/stub_body.hpp"

namespace nee::arch {

struct HookMessage {
	int32_t pid; // these two are in the thread's own namespace
	int32_t tid;
	uint64_t key;
	uint64_t values[4]; // what the statements emitted; zero where unknown
};

// Each word that is waited for is a futex.
struct MailboxPage {
	struct alignas(64) Slot {
		uint32_t ticket; // zero while it is free, and odd once the message is whole
		HookMessage message;
	};

	uint32_t reader; // its thread's id, which the kernel clears if it dies; or zero
	uint32_t bell;
	uint32_t tickets;
	Slot slots[63];
};

struct HookStub {
	uint64_t mailbox = 0;
	uint32_t patience_ms = 0;
	uint64_t key = 0;
	Expression statements = {};
	// Unless this is empty, the stub uses no stack if %rax is none of these. The flags are
	// lost.
	std::vector<uint32_t> only_calls = {};
};

void emit_hook(Emitter &code, const StubSite &site, const HookStub &hook);

} // namespace nee::arch

#endif
