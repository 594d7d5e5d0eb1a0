// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/map_writes.hpp"

#include <algorithm>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/image/perf_map.hpp"

namespace nee {
namespace {

// The pause after a search for the map's descriptor, as a multiple of the time that it took.
constexpr uint64_t REST_FACTOR = 20;
// Writes to other files that may be held while the map's descriptor is unknown.
constexpr unsigned MAX_STRAYS = 16;

bool is_open_as(const Process &process, int fd, const struct stat &file)
{
	struct stat status;
	return !stat(format("/proc/%d/fd/%d", process.live_thread(), fd).c_str(), &status) &&
	       status.st_ino == file.st_ino && status.st_dev == file.st_dev;
}

// A library that we provide is there to generate code, and its loading is always seen in time.
bool can_hold_generated_code(const Mapping &mapping)
{
	return mapping.executable &&
	       (mapping.path.empty() || starts_with(mapping.path, "[anon") ||
		starts_with(mapping.path, "/memfd:") || starts_with(mapping.path, "/dev/zero") ||
		starts_with(mapping.path, "/tmp/perf-nee-"));
}

Expression at_open_of_map()
{
	constexpr std::string_view PREFIX = Hook::PERF_MAP_PREFIX;
	Expression program;
	for (const uint64_t offset : {size_t(0), PREFIX.size() - sizeof(uint64_t)})
		program.insert(program.end(),
			       {{LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[0]},
				{LWFP_OP_CONST, 0, offset},
				{LWFP_OP_ADD, 0, 0},
				{LWFP_OP_LOAD, 0, sizeof(uint64_t)},
				{LWFP_OP_CONST, 0, value_in<uint64_t>(PREFIX, offset).value_or(0)},
				{LWFP_OP_EQ, 0, 0},
				{LWFP_OP_REQUIRE, 0, 0}});
	return program;
}

// Hands over write()'s arguments. A negative `fd` stands for any.
Expression at_write_to(int fd)
{
	Expression program;
	if (fd >= 0)
		program = {{LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[0]},
			   {LWFP_OP_ZEXT, 0, 32},
			   {LWFP_OP_CONST, 0, uint64_t(fd)},
			   {LWFP_OP_EQ, 0, 0},
			   {LWFP_OP_REQUIRE, 0, 0}};
	for (size_t index = 0; index < std::size(HookHit().values); index++)
		program.insert(program.end(), {{LWFP_OP_REG, 0, arch::ARGUMENT_REGISTERS[index]},
					       {LWFP_OP_EMIT, 0, 0}});
	return program;
}

} // namespace

void MapWrites::follow_image(const Process &process, const CodeChange &image)
{
	if (!setup_->hooks || !image.unit->source->mapped_file)
		return;
	if (!image.added && image.unit->holds(write_)) {
		hook_write(process, NO_FD);
		setup_->remove_hook(process, open_);
		*this = MapWrites(setup_);
	}
	// A program's own write() may wrap the C library's, which stdio calls directly.
	if (!image.added || write_ || !address_of(*image.unit, "__libc_start_main"))
		return;
	open_ = address_of(*image.unit, "open").value_or(0);
	write_ = address_of(*image.unit, "write").value_or(0);
}

void MapWrites::refresh(const Process &process, const std::optional<struct stat> &map, bool missed)
{
	if (!write_)
		return;
	const std::vector<Mapping> &mappings = process.mappings();
	if (!generates_code_ && mappings_version_ != process.mappings_version() &&
	    std::any_of(mappings.begin(), mappings.end(), can_hold_generated_code)) {
		generates_code_ = search_due_ = true;
		setup_->add_hook(process, {open_, 0, at_open_of_map(), Hook::Call::OpenOfMap});
	}
	mappings_version_ = process.mappings_version();
	search_due_ |= missed;
	if (map && generates_code_ && search_due_ && monotonic_ns() >= next_search_)
		search(process, *map);
}

void MapWrites::search(const Process &process, const struct stat &map)
{
	const uint64_t start = monotonic_ns();
	search_due_ = false;
	if (fd_ == ANY_FD || (fd_ >= 0 && is_open_as(process, fd_, map)))
		return;
	for (const int fd : list_ids(format("/proc/%d/fd", process.live_thread()))) {
		if (is_open_as(process, fd, map)) {
			hook_write(process, fd);
			break;
		}
	}
	next_search_ = start + (monotonic_ns() - start) * REST_FACTOR;
}

// Lines can be written while the hook is being changed, so the map must be read again.
void MapWrites::hook_write(const Process &process, int fd)
{
	setup_->remove_hook(process, write_);
	const Hook hook{write_, 0, at_write_to(fd), Hook::Call::Write, fd};
	fd_ = fd != NO_FD && setup_->add_hook(process, hook) ? fd : NO_FD;
	caught_up_ = false;
	strays_ = 0;
}

bool MapWrites::is_behind(const HookHit &hit) const
{
	return hit.address == write_ && !caught_up_;
}

std::string MapWrites::take(const Process &process, const HookHit &hit,
			    const std::optional<struct stat> &map)
{
	if (hit.address == open_)
		hook_write(process, ANY_FD);
	if (hit.address != write_)
		return {};

	const auto [fd, buffer, length] = hit.values;
	if (!map || !is_open_as(process, int(fd), *map)) {
		if (fd_ != ANY_FD || ++strays_ == MAX_STRAYS)
			hook_write(process, NO_FD);
		return {};
	}
	caught_up_ = true;
	if (int(fd) != fd_)
		hook_write(process, int(fd));
	return length > PerfMapReader::MAX_LINE_BYTES ? ""
						      : process.read({buffer, buffer + length});
}

// The child has a map of its own, so its first hit ends the hook that it inherits.
MapWrites MapWrites::fork() const
{
	MapWrites child(setup_);
	child.open_ = open_;
	child.write_ = write_;
	return child;
}

} // namespace nee
