// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/process_hazards.hpp"

#include <algorithm>
#include <set>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/backend/jump/c_library.hpp"
#include "nee/backend/jump/enclave/enclave_users.hpp"
#include "nee/backend/jump/owner.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"

namespace nee {
namespace {

using arch::SeccompUse;

// A build can run thousands of programs.
constexpr size_t MOST_FILES = 4096;

bool is_library_or_linker(const Mapping &mapping)
{
	return is_c_library(mapping.path) || is_named(mapping.path, {"ld-"});
}

bool is_file_text(const Mapping &mapping)
{
	return mapping.executable && mapping.inode && !mapping.shared;
}

SeccompUse seccomp_use_in(const Process &process, const Mapping &text)
{
	static std::map<std::tuple<dev_t, ino_t, time_t, long, uint64_t>, SeccompUse> known;
	const Result<Fd> file = process.open_mapped(text);
	struct stat about;
	if (!file || fstat(file->get(), &about))
		return SeccompUse::None;
	if (known.size() == MOST_FILES)
		known.clear();
	const auto [entry, is_new] =
		known.try_emplace({about.st_dev, about.st_ino, about.st_mtim.tv_sec,
				   about.st_mtim.tv_nsec, text.offset});
	const auto read = [&](uint64_t at, char *buffer, size_t size) {
		return std::max<ssize_t>(pread(file->get(), buffer, size, text.offset + at), 0);
	};
	if (is_new)
		entry->second = arch::seccomp_use_in(read, text.size());
	return entry->second;
}

// These make their code from scratch, or copy only what a file's own rules leave alone. An
// executable stack makes every thread's so.
bool has_known_generator(const Process &process)
{
	const auto is_generator = [](const Mapping &mapping) {
		return mapping.executable && (mapping.path == "[stack]" ||
					      is_named(mapping.path, {"libffi.", "libpcre"}));
	};
	const auto is_there = [&](const Runtime *runtime) { return runtime->is_in(process); };
	return std::any_of(process.mappings().begin(), process.mappings().end(), is_generator) ||
	       std::any_of(std::begin(known_runtimes()), std::end(known_runtimes()), is_there);
}

} // namespace

ProcessHazards ProcessHazards::fork() const
{
	ProcessHazards copy = *this;
	copy.mappings_version_ = 0;
	return copy;
}

void ProcessHazards::update(const Process &process)
{
	if (std::exchange(mappings_version_, process.mappings_version()) ==
	    process.mappings_version())
		return;
	const std::vector<Mapping> &mappings = process.mappings();
	update_files(mappings);
	const auto is_room = [&](const Mapping &mapping) { return takes_copies(process, mapping); };
	const bool has_room = std::any_of(mappings.begin(), mappings.end(), is_room) &&
			      !has_known_generator(process);
	version_ += has_room && !has_room_for_copies_;
	has_room_for_copies_ = has_room;
}

void ProcessHazards::update_files(const std::vector<Mapping> &mappings)
{
	std::set<uint64_t> inodes;
	for (const Mapping &mapping : mappings) {
		inodes.insert(mapping.inode);
		if (is_file_text(mapping) && !texts_.count({mapping.inode, mapping.start})) {
			texts_[{mapping.inode, mapping.start}] = {mapping};
			has_new_text_ = true;
		}
	}
	for (auto text = texts_.begin(); text != texts_.end();)
		text = inodes.count(text->second.inode) ? std::next(text) : texts_.erase(text);
}

// Shared memory can be written through another mapping. A copy of text at the same address has
// jumps that work.
bool ProcessHazards::takes_copies(const Process &process, const Mapping &mapping) const
{
	const auto is_same_text = [&](const auto &text) { return text.second.overlaps(mapping); };
	return mapping.executable && (mapping.writable || mapping.shared) &&
	       !is_stub_region(mapping.path) && !is_in_enclave(process, mapping.start) &&
	       std::none_of(texts_.begin(), texts_.end(), is_same_text);
}

SeccompUse ProcessHazards::seccomp_use(const Process &process)
{
	update(process);
	const SeccompUse before = seccomp_use_.value_or(SeccompUse::None);
	seccomp_use_ = before;
	if (!std::exchange(has_new_text_, false))
		return before;
	for (auto &[key, text] : texts_) {
		if (!std::exchange(text.examined, true) && !is_library_or_linker(text))
			seccomp_use_ = std::max(*seccomp_use_, seccomp_use_in(process, text));
	}
	version_ += seccomp_use_ != before;
	return *seccomp_use_;
}

// A static program's own wrappers have hooks.
bool ProcessHazards::may_confine_unheard(const Process &process)
{
	const SeccompUse use = seccomp_use(process);
	return use == SeccompUse::Bare ||
	       (use == SeccompUse::ByWrapper &&
		std::any_of(process.mappings().begin(), process.mappings().end(),
			    is_library_or_linker));
}

// Strict mode also takes the TSC away.
Status ProcessHazards::check(const Process &process, const StubNeeds &needs)
{
	if ((needs.clock || needs.ids || needs.reads) && seccomp_use(process) != SeccompUse::None)
		return fail("its program may turn on seccomp by a system call of its own, which "
			    "would not be seen in time to spare a stub");
	return {};
}

bool ProcessHazards::may_copy(const Process &process, uint64_t address)
{
	update(process);
	const Mapping *text = has_room_for_copies_ ? process.mapping_at(address) : nullptr;
	return text && is_file_text(*text) && !is_library_or_linker(*text);
}

unsigned ProcessHazards::version(const Process &process)
{
	update(process);
	if (seccomp_use_)
		seccomp_use(process);
	return version_;
}

} // namespace nee
