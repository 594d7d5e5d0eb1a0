// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/owner.hpp"

#include <cinttypes>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/arch/x86_64/stubs/stub_layout.h"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr char PATH_PREFIX[] = "/memfd:perf-nee:";
// A name must be short, so it has only enough of these to tell one run from another.
constexpr uint64_t TICKS_MASK = 0xffffff, NAMESPACE_MASK = 0xffff;

uint64_t own_pid_namespace()
{
	struct stat status;
	return stat("/proc/self/ns/pid", &status) ? 0 : status.st_ino & NAMESPACE_MASK;
}

std::string_view take_field(std::string_view &text)
{
	const std::string_view field = text.substr(0, text.find_first_of(": "));
	text.remove_prefix(std::min(field.size() + 1, text.size()));
	return field;
}

uint64_t take_number(std::string_view &text)
{
	return parse_hex(take_field(text)).value_or(0);
}

} // namespace

Owner Owner::this_process()
{
	const Result<ProcessStat> stat = read_process_stat(getpid());
	return {getpid(), stat ? stat->start_ticks & TICKS_MASK : 0, own_pid_namespace()};
}

bool Owner::is_alive() const
{
	if (pid_namespace != own_pid_namespace())
		return true;
	const Result<ProcessStat> stat = read_process_stat(pid);
	// With hidepid, /proc does not show another user's process.
	if (!stat)
		return bool(open_pidfd(pid));
	return (stat->start_ticks & TICKS_MASK) == start_ticks && stat->state != 'Z' &&
	       stat->state != 'X';
}

bool Owner::operator==(const Owner &other) const
{
	return pid == other.pid && start_ticks == other.start_ticks &&
	       pid_namespace == other.pid_namespace;
}

std::string Owner::name_for(const char *purpose) const
{
	return format("perf-nee:%s:%x:%" PRIx64 ":%" PRIx64, purpose, pid, start_ticks,
		      pid_namespace);
}

std::string Owner::name_beside(const Range &scratch) const
{
	return name_for(format("@%" PRIx64, scratch.start / PAGE_BYTES).c_str());
}

std::string Owner::name_for_room(uint64_t start) const
{
	return name_for(format("+%" PRIx64, start).c_str());
}

bool is_stub_region(std::string_view path)
{
	return consume(path, PATH_PREFIX) && take_field(path) == STUBS;
}

std::vector<OwnedMapping> owned_mappings(const Process &process)
{
	std::vector<OwnedMapping> found;
	for (const Mapping &mapping : process.mappings()) {
		std::string_view name = mapping.path;
		if (!consume(name, PATH_PREFIX))
			continue;
		std::string_view purpose = take_field(name);
		OwnedMapping &owned = found.emplace_back(OwnedMapping{mapping});
		owned.owner = {pid_t(take_number(name)), take_number(name), take_number(name)};
		owned.has_originals = purpose == ORIGINALS;
		if (purpose == STUBS) {
			owned.stubs = mapping;
		} else if (consume(purpose, "+")) {
			owned.stubs.start = take_number(purpose);
			owned.stubs.end = (owned.stubs.start | (PAGE_BYTES - 1)) + 1;
		} else if (consume(purpose, "@")) {
			owned.scratch.start = take_number(purpose) * PAGE_BYTES;
			owned.scratch.end = owned.scratch.start + SCRATCH_BYTES;
		}
	}
	return found;
}

} // namespace nee
