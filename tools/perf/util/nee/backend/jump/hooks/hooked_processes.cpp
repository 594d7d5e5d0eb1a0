// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/hooks/hooked_processes.hpp"

#include <algorithm>
#include <cerrno>

#include "nee/arch/x86_64/encoding.hpp"
#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/expr/statements.hpp"
#include "nee/image/flow/file_windows.hpp"
#include "nee/target/process_tree.hpp"
#include "nee/target/timed_wait.hpp"

namespace nee {
namespace {

// A build can run thousands of static programs.
constexpr size_t MOST_FILES = 16;
// How often to look for a thread that is on its way to sleep, a millisecond apart.
constexpr unsigned MOST_LOOKS = 100;

// A runtime's hook can be on the same instruction as a system hook.
PatchedProcess::User user_for(uint64_t key)
{
	static char system, runtime;
	return key <= FORKED ? &system : &runtime;
}

class GivenWindow final : public WindowFinder {
public:
	GivenWindow(const ElfImage &elf, const Range &linked, uint64_t bias)
	{
		window_.start = window_.point = linked.start + bias;
		window_.end = linked.end + bias;
		window_.code = elf.bytes_at(linked);
		window_.exposed = true;
	}

	Result<JumpWindow> find(uint64_t, const WindowLimits &limits) const override
	{
		if (limits.is_taken(window_))
			return fail("another probe is there");
		return window_;
	}

private:
	JumpWindow window_;
};

pid_t thread_with(pid_t pid, pid_t inner_tid)
{
	const std::vector<pid_t> threads = threads_of(pid);
	const auto found = std::find_if(threads.begin(), threads.end(),
					[&](pid_t tid) { return inner_id(tid) == inner_tid; });
	return found == threads.end() ? 0 : *found;
}

bool sleeps_at(pid_t tid, uint64_t futex)
{
	const std::optional<user_regs_struct> registers = sleeping_registers(tid);
	const auto call = registers ? arch::system_call_in(*registers) : std::nullopt;
	return call && call->arguments[0] == futex;
}

} // namespace

HookedProcess *HookedProcesses::find(pid_t pid)
{
	const auto found = processes_.find(pid);
	return found == processes_.end() ? nullptr : &found->second;
}

std::vector<std::shared_ptr<Mailbox>> HookedProcesses::mailboxes()
{
	std::vector<std::shared_ptr<Mailbox>> live;
	for (const std::weak_ptr<Mailbox> &each : mailboxes_) {
		if (auto mailbox = each.lock())
			live.push_back(std::move(mailbox));
	}
	mailboxes_.assign(live.begin(), live.end());
	return live;
}

void HookedProcesses::follow(const ProcessCode &code)
{
	const Process &process = code.process();
	HookedProcess &hooked = processes_[process.pid()];
	hooked.inner_pid = process.inner_pid();
	JumpTarget &target = targets_.of(process);
	for (const uint64_t site : target.patched.evicted()) {
		if (const auto hook = hooked.system_hooks.extract(site))
			hooked.lacks.insert(hook.mapped());
	}
	if (hooked.images == code.images() || process.gone())
		return;
	if (target.hazards.may_confine_unheard(process))
		hooked.lacks.insert(HookRole::Guard);
	const std::vector<CodeRef> before = std::exchange(hooked.images, code.images());
	for (const CodeRef &image : code.images()) {
		if (!image->source->mapped_file || hooked.lacks.count(HookRole::Guard) ||
		    std::count(before.begin(), before.end(), image) ||
		    !makes_system_calls(*image->source->elf))
			continue;
		Pause pause(process);
		hook_image(pause, hooked, *image);
	}
}

// The mailbox stays open, for the relatives that share it.
bool HookedProcesses::yield_to_others(const Process &process)
{
	HookedProcess *hooked = find(process.pid());
	if (!hooked || !hooked->mailbox)
		return false;
	JumpTarget &target = targets_.of(process);
	const auto is_evicted = [&](uint64_t site) { return target.patched.evicted().count(site); };
	if (!target.held_by_debugger &&
	    std::none_of(hooked->runtime_hooks.begin(), hooked->runtime_hooks.end(), is_evicted))
		return false;
	const bool had_runtime_hooks = !hooked->runtime_hooks.empty();
	Pause pause(process);
	if (!target.held_by_debugger)
		(void)pause.hold();
	for (const uint64_t site : std::exchange(hooked->runtime_hooks, {}))
		(void)target.patched.withdraw(pause, site);
	for (const auto &[site, role] : std::exchange(hooked->system_hooks, {}))
		(void)target.patched.withdraw(pause, site);
	hooked->mailbox = nullptr;
	hooked->lacks.insert(HookRole::Guard);
	return had_runtime_hooks;
}

const HookedProcesses::FileHooks &
HookedProcesses::hooks_of(const std::shared_ptr<const ElfImage> &elf)
{
	if (const auto found = files_.find(elf.get()); found != files_.end())
		return found->second;
	if (files_.size() == MOST_FILES)
		files_.clear();
	return files_[elf.get()] = {system_hooks_for(*elf, options_), elf,
				    windows_in_file(elf, 0, Loader::System)};
}

void HookedProcesses::hook_image(Pause &pause, HookedProcess &hooked, const CodeUnit &image)
{
	const FileHooks &file = hooks_of(image.source->elf);
	const auto windows = windows_in_file(file.elf, image.bias, Loader::System);
	if (file.hooks.empty())
		return;
	if (!open_mailbox(pause, hooked)) {
		hooked.lacks.insert(HookRole::Guard);
		return;
	}
	pause.release(); // the file may have to be surveyed

	for (const SystemHook &hook : file.hooks) {
		const GivenWindow given(*file.elf, hook.window, image.bias);
		if (!hook.address || !attach(pause, hook.address + image.bias,
					     hook.window.size() ? given : *windows, hook.stub))
			hooked.lacks.insert(hook.role);
		else
			hooked.system_hooks.emplace(hook.address + image.bias, hook.role);
	}
	const auto refusals = targets_.of(pause.process()).patched.commit(pause);
	for (const SystemHook &hook : file.hooks) {
		if (refusals.count(hook.address + image.bias))
			hooked.lacks.insert(hook.role);
	}
	hooked.covers_program |= file.cover_program;
}

Status HookedProcesses::open_mailbox(Pause &pause, HookedProcess &hooked)
{
	if (hooked.mailbox)
		return hooked.mailbox->is_open() ? Status() : fail("it can have no hooks");
	NEE_CHECK(targets_.provide(pause, {}));
	StoppedProcess &stopped = *NEE_TRY(pause.hold());
	for (const FilteredCall &call : Mailbox::system_calls()) {
		if (!stopped.allows(call.number))
			return fail("seccomp may forbid a hook's system calls");
	}
	hooked.mailbox = NEE_TRY(Mailbox::map(pause.mapper(), targets_.owner(), bell_));
	mailboxes_.push_back(hooked.mailbox);
	return {};
}

Status HookedProcesses::attach(Pause &pause, uint64_t site, const WindowFinder &windows,
			       arch::HookStub stub, uint64_t semaphore)
{
	JumpTarget &target = targets_.of(pause.process());
	WindowLimits limits = pause.window_limits(arch::state_read(stub.statements));
	// A runtime's hook must come before the store that publishes its code.
	if (stub.key > FORKED) {
		limits.needed |= arch::Effect::MEMORY;
		limits.expects_no_fault = true;
	}
	NEE_CHECK(target.patched.place(pause, site, windows, limits));

	stub.mailbox = processes_[pause.process().pid()].mailbox->block().address(0);
	stub.patience_ms = options_.hold_ms;
	arch::StubSite memory;
	if (target.scratch)
		target.scratch->describe(memory);
	const auto emit = [stub, memory](arch::Emitter &code, arch::StubSite where) {
		where.scratch = memory.scratch;
		where.shared_bytes = memory.shared_bytes;
		arch::emit_hook(code, where, stub);
	};
	target.patched.attach(site, user_for(stub.key), {emit, semaphore});
	return {};
}

Status HookedProcesses::add(const ProcessCode &code, const Hook &hook)
{
	follow(code);
	const Process &process = code.process();
	HookedProcess &hooked = processes_[process.pid()];
	PatchedProcess &patched = targets_.of(process).patched;
	const auto image =
		std::find_if(code.images().begin(), code.images().end(),
			     [&](const CodeRef &each) { return each->holds(hook.address); });
	const Mapping *data = process.mapping_at(hook.semaphore);
	if (image == code.images().end() || (hook.semaphore && !(data && data->writable)))
		return fail("it is not mapped");
	if (hooked.lacks.count(HookRole::Guard))
		return fail("it can have no hooks");
	Pause pause(process);
	if (patched.is_armed(pause, hook.address, user_for(hook.address)))
		return hooked.is_heard() ? Status() : fail("it can have no hooks");

	NEE_CHECK(check_statements(hook.program));
	StubNeeds needs;
	needs.scratch = needs.reads = arch::loads_by_system_call(hook.program);
	NEE_CHECK(targets_.provide(pause, needs));
	NEE_CHECK(open_mailbox(pause, hooked));
	pause.release();
	const CodeSource &source = *(*image)->source;
	const auto windows = windows_in_file(source.elf, (*image)->bias,
					     source.mapped_file ? Loader::System : Loader::Program);
	surveyed_ = windows;
	const Status attached = attach(pause, hook.address, *windows,
				       {0, 0, hook.address, hook.program}, hook.semaphore);
	const auto refusals = patched.commit(pause);
	NEE_CHECK(attached);
	if (refusals.count(hook.address))
		return refusals.at(hook.address);
	hooked.runtime_hooks.insert(hook.address);
	return {};
}

void HookedProcesses::remove(const ProcessCode &code, uint64_t address)
{
	HookedProcess *hooked = find(code.process().pid());
	if (!hooked || !hooked->runtime_hooks.erase(address))
		return;
	PatchedProcess &patched = targets_.of(code.process()).patched;
	Pause pause(code.process());
	patched.detach(address, user_for(address));
	patched.commit(pause);
}

// A child that was forked before its parent had the mailbox gets hooks of its own.
void HookedProcesses::fork(pid_t parent, const Process &child)
{
	targets_.fork(parent, child);
	const HookedProcess *hooked = find(parent);
	if (hooked && hooked->mailbox && hooked->mailbox->block().is_in(child))
		(processes_[child.pid()] = *hooked).inner_pid = child.inner_pid();
}

// The newest processes come first. One that we may not inspect is judged by its parent.
std::optional<Sender> HookedProcesses::find_stranger(const Mailbox &mailbox, pid_t inner_pid) const
{
	const auto examine = [&](pid_t pid) -> std::optional<Sender> {
		if (processes_.count(pid) || inner_id(pid) != inner_pid)
			return std::nullopt;
		const Result<Process> process = Process::open(pid);
		const Result<ProcessStat> stat = read_process_stat(pid);
		const auto parent = processes_.find(stat ? stat->parent : 0);
		const bool has_it =
			process ? process->pid() == pid && mailbox.block().is_in(*process)
				: process.error().code == EACCES && parent != processes_.end() &&
					  parent->second.mailbox.get() == &mailbox;
		return stat && has_it ? std::optional(Sender{pid, 0, std::max(stat->parent, 1)})
				      : std::nullopt;
	};
	std::optional<Sender> found = examine(inner_pid);
	for (auto pids = found ? std::vector<pid_t>() : list_ids("/proc"); !found && !pids.empty();
	     pids.pop_back())
		found = examine(pids.back());
	return found;
}

std::optional<Sender> HookedProcesses::sender_of(const Mailbox &mailbox,
						 const Mailbox::Letter &letter) const
{
	std::vector<Sender> senders;
	for (const auto &[pid, hooked] : processes_) {
		if (hooked.mailbox.get() == &mailbox && hooked.inner_pid == letter.pid)
			senders.push_back({pid});
	}
	if (senders.empty() || letter.key == FORKED) {
		if (const std::optional<Sender> stranger = find_stranger(mailbox, letter.pid))
			senders = {*stranger};
	}
	for (Sender &sender : senders) {
		if (letter.key == BEFORE_CALL || senders.size() > 1)
			sender.tid =
				sender.pid == letter.pid && process_of(letter.tid) == sender.pid
					? letter.tid
					: thread_with(sender.pid, letter.tid);
	}
	// Processes in different namespaces can have the same ids.
	for (unsigned look = 0; senders.size() > 1 && look < MOST_LOOKS; look++, usleep(1000)) {
		for (const Sender &sender : senders) {
			if (sleeps_at(sender.tid, mailbox.address_of(letter)))
				return sender;
		}
	}
	return senders.size() == 1 ? std::optional(senders.front()) : std::nullopt;
}

} // namespace nee
