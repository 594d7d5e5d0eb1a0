// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/blind_spots.hpp"

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <csignal>
#include <unistd.h>

#include "nee/arch/x86_64/system_calls.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

// "1234 (nginx)"
std::string named(pid_t pid)
{
	const Result<ProcessStat> stat = read_process_stat(pid);
	return stat ? format("%d (%s)", pid, stat->name.c_str()) : std::to_string(pid);
}

// A word that every symbol or note which fits the name contains, even mangled. May be empty.
std::string key_word(std::string_view name)
{
	const auto in_word = [](unsigned char letter) { return isalnum(letter) || letter == '_'; };
	name = name.substr(0, name.find_first_of("(<["));
	const auto last = std::find_if(name.rbegin(), name.rend(), in_word);
	const auto first = std::find_if_not(last, name.rend(), in_word);
	return contains(name, "operator") ? std::string() : std::string(first.base(), last.base());
}

bool file_contains(const Fd &file, const std::string &word)
{
	constexpr off_t STEP = 1 << 20;
	std::string block(STEP + word.size(), '\0');
	ssize_t size;
	for (off_t at = 0; (size = pread(file.get(), block.data(), block.size(), at)) > 0;
	     at += STEP) {
		if (contains({block.data(), size_t(size)}, word))
			return true;
	}
	return false;
}

bool may_match(const ProbeSpec &spec, const Process &process, const Mapping &mapping)
{
	if (spec.address || !ImageChoice(spec.image).admits({"file", mapping.path, nullptr, true}))
		return false;
	const Result<Fd> file = process.open_mapped(mapping);
	return !file || file_contains(*file, key_word(spec.name));
}

// Whether there is a breakpoint at the address that the program's own files do not have.
bool is_foreign_breakpoint(const ProcessCode &code, uint64_t address)
{
	char byte = 0;
	read_memory(code.process().live_thread(), address, &byte, sizeof(byte));
	bool own = false;
	code.for_each([&](const CodeRef &unit) {
		const uint64_t linked = address - unit->bias;
		if (unit->source->elf && unit->holds(address))
			own |= unit->source->elf->bytes_at({linked, linked + 1}) ==
			       std::string_view(&byte, 1);
	});
	return byte == arch::BREAKPOINT && !own;
}

bool has_children(pid_t pid)
{
	const Result<std::string> children =
		read_file(format("/proc/%d/task/%d/children", pid, pid));
	return !children || !children->empty();
}

} // namespace

void BlindSpots::mark_all(const std::string &cause) const
{
	for (const auto &probe : probes_.all())
		probe->mark_inexact(cause);
}

void BlindSpots::unfollowed(pid_t pid, const Error &cause) const
{
	const char *why = cause.message.c_str();
	if (cause.code == EACCES || cause.code == EPERM)
		why = "it is not dumpable, or is another user's";
	else if (cause.code == EMFILE || cause.code == ENFILE)
		why = "out of file descriptors";
	else if (cause.code == ESRCH)
		why = "it ended before it could be armed";
	mark_all(format("process %s was not followed: %s", named(pid).c_str(), why));
}

// The child had its parent's jumps, but with no hook on exec, it may have run another program.
void BlindSpots::missed_child(pid_t parent) const
{
	for (const auto &probe : probes_.all())
		probe->status().mark_gap(
			format("a child of %s came and went before it could be armed",
			       named(parent).c_str()));
}

void BlindSpots::late_child(pid_t child, pid_t parent) const
{
	for (const auto &probe : probes_.all()) {
		if (probe->set().manages(parent, ALL_ADDRESSES))
			probe->status().mark_gap(format("child %s ran before it could be armed",
							named(child).c_str()));
	}
}

void BlindSpots::unhooked_child(pid_t child) const
{
	for (const auto &probe : probes_.all())
		probe->status().mark_gap(
			format("child %s ran before it could be armed", named(child).c_str()));
}

// An address that is armed already, and that children inherit, needs no notice.
void BlindSpots::lost_notices(pid_t root) const
{
	for (const auto &probe : probes_.all()) {
		if (!probe->is_bare_address() || !probe->armed() ||
		    probe->set().manages(root, ALL_ADDRESSES))
			probe->mark_inexact(
				"the target stopped waiting for its new code and children to be armed");
	}
}

void BlindSpots::scan_32_bit(const Process &process)
{
	for (const Mapping &mapping : process.mappings()) {
		if (!mapping.executable || !mapping.inode ||
		    !files_of_32_bit_.emplace(mapping.device, mapping.inode).second)
			continue;
		for (const auto &probe : probes_.all()) {
			if (may_match(probe->spec(), process, mapping))
				probe->mark_inexact(
					format("process %s was not followed: it is 32-bit",
					       named(process.pid()).c_str()));
		}
	}
}

// A debug register is keyed by the address alone, and so misses nothing.
void BlindSpots::late_copy(const TrackedProcess &tracked, const Range &copy) const
{
	for (const Sites &sites : tracked.sites) {
		if (sites.armed_in(copy) && sites.probe().set().patches_code(tracked.pid()))
			sites.probe().status().mark_gap(
				format("process %s ran a copy of its code before that was armed",
				       named(tracked.pid()).c_str()));
	}
}

// A name that has matched nothing yet may be of a function that ran only then.
void BlindSpots::unseen_calls(const TrackedProcess &tracked, const std::string &cause) const
{
	for (const Sites &sites : tracked.sites) {
		const ProbeSpec &spec = sites.probe().spec();
		if (!spec.usdt && !spec.address && !sites.armed_only_in_images())
			sites.probe().mark_inexact(cause);
	}
}

// A process with no sites is harmless if it has settled down to a program of its own. Until
// then it may be on its way to running one that has some, as a shell's background job is.
void BlindSpots::outlives(const TrackedProcess &tracked) const
{
	const Result<ProcessStat> stat = read_process_stat(tracked.process().live_thread());
	if (!stat || tracked.exiting || stat->state == 'Z' || stat->state == 'X')
		return;
	const bool settled = stat->state == 'S' && !stat->forked && !has_children(tracked.pid());
	for (const Sites &sites : tracked.sites) {
		if (!settled || sites.armed_in(ALL_ADDRESSES))
			sites.probe().mark_inexact(
				format("child %s outlived the run", named(tracked.pid()).c_str()));
	}
}

void BlindSpots::check_death(const TrackedProcess &tracked, const Range &trap) const
{
	const pid_t pid = tracked.pid();
	const Result<ProcessStat> stat = read_process_stat(pid);
	if (!stat || stat->fatal_signal != SIGTRAP ||
	    (trap.size() && !is_foreign_breakpoint(tracked.code, trap.start)))
		return;
	const std::string death = format("process %s died of SIGTRAP", named(pid).c_str());
	const std::string place =
		trap.size() ? format(" at %#" PRIx64 ", probably", trap.start) : ", perhaps";
	for (const Sites &sites : tracked.sites) {
		Probe &probe = sites.probe();
		// A site that was in the copied text may since have moved to a debug register.
		const bool patched = sites.armed_in(ALL_ADDRESSES) && probe.set().patches_code(pid);
		if (!patched && !sites.armed_in(trap))
			continue;
		probe.mark_inexact(death);
		probe.status().warn(
			death + place +
			" because it copied this probe's breakpoint along with its code; --backend breakpoint leaves code unchanged");
	}
}

} // namespace nee
