/* SPDX-License-Identifier: GPL-2.0 */
// Puts hooks in processes, and knows which hooks and which mailbox each of them has.
#ifndef PERF_NEE_BACKEND_JUMP_HOOKS_HOOKED_PROCESSES_HPP
#define PERF_NEE_BACKEND_JUMP_HOOKS_HOOKED_PROCESSES_HPP

#include "nee/backend/jump/hooks/mailbox.hpp"
#include "nee/backend/jump/hooks/system_hooks.hpp"
#include "nee/backend/jump/jump_targets.hpp"
#include "nee/env/process_code.hpp"

namespace nee {

struct HookedProcess {
	pid_t inner_pid = 0;
	std::shared_ptr<Mailbox> mailbox = nullptr;
	std::vector<CodeRef> images = {}; // that have been examined
	std::map<uint64_t, HookRole> system_hooks = {};
	std::set<uint64_t> runtime_hooks = {};
	bool covers_program = false;
	std::set<HookRole> lacks = {};

	bool is_heard() const
	{
		return mailbox && mailbox->is_open() && !lacks.count(HookRole::Guard);
	}
};

// A thread that has left a letter, by the tool's own ids.
struct Sender {
	pid_t pid = 0;
	pid_t tid = 0;
	pid_t parent = 0; // zero if the process is known
};

class HookedProcesses {
public:
	// `bell` is as for a Mailbox.
	HookedProcesses(JumpTargets &targets, const WatchOptions &options, int bell)
		: targets_(targets), options_(options), bell_(bell)
	{
	}

	HookedProcess *find(pid_t pid);
	const std::map<pid_t, HookedProcess> &all() const { return processes_; }
	// Those that some process has.
	std::vector<std::shared_ptr<Mailbox>> mailboxes();

	// Gives each image that is new its system hooks.
	void follow(const ProcessCode &code);
	// Takes all hooks out if a debugger has the process stopped, since it may put a breakpoint
	// inside a jump, or if a uprobe has come on a runtime's. Returns whether a runtime has lost
	// its own.
	bool yield_to_others(const Process &process);
	Status add(const ProcessCode &code, const Hook &hook);
	void remove(const ProcessCode &code, uint64_t address);
	void fork(pid_t parent, const Process &child);
	void forget(pid_t pid) { processes_.erase(pid); }

	// Only a process that has the mailbox can be the sender, whatever the letter claims.
	std::optional<Sender> sender_of(const Mailbox &mailbox,
					const Mailbox::Letter &letter) const;

private:
	struct FileHooks : SystemHooks {
		std::shared_ptr<const ElfImage> elf;
		std::shared_ptr<const WindowFinder> windows; // keeps the file's survey
	};

	const FileHooks &hooks_of(const std::shared_ptr<const ElfImage> &elf);
	void hook_image(Pause &pause, HookedProcess &hooked, const CodeUnit &image);
	Status open_mailbox(Pause &pause, HookedProcess &hooked);
	Status attach(Pause &pause, uint64_t site, const WindowFinder &windows, arch::HookStub stub,
		      uint64_t semaphore = 0);
	std::optional<Sender> find_stranger(const Mailbox &mailbox, pid_t inner_pid) const;

	JumpTargets &targets_;
	const WatchOptions &options_;
	const int bell_;
	std::map<pid_t, HookedProcess> processes_;
	std::vector<std::weak_ptr<Mailbox>> mailboxes_;
	std::map<const ElfImage *, FileHooks> files_;
	std::shared_ptr<const WindowFinder> surveyed_; // keeps that of the last runtime
};

} // namespace nee

#endif
