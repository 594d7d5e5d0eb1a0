// SPDX-License-Identifier: GPL-2.0
#include "nee/env/perf_map_code.h"

#include <asm/perf_regs.h>
#include <ctime>
#include <sys/stat.h>
#include <unistd.h>
#include <unordered_set>

#include "nee/env/generated_code.h"
#include "nee/image/perf_map.h"
#include "nee/text.h"

namespace nee {
namespace {

// Searches for the map's descriptor rest this many times as long as they take.
constexpr uint64_t REST_FACTOR = 20;
// Lines whose write() fails never reach the file.
constexpr size_t MAX_FORESEEN = 1 << 16;

// When the process started, on the clock of files, and early rather than late.
time_t start_time(pid_t pid)
{
	constexpr time_t ROUNDING = 3;
	const Result<ProcessStat> stat = read_process_stat(pid);
	timespec uptime;
	if (!stat || clock_gettime(CLOCK_BOOTTIME, &uptime))
		return 0;
	return time(nullptr) - uptime.tv_sec + stat->start_ticks / sysconf(_SC_CLK_TCK) - ROUNDING;
}

bool is_open_as(const Process &process, int fd, const struct stat &file)
{
	struct stat status;
	return !stat(format("/proc/%d/fd/%d", process.live_thread(), fd).c_str(), &status) &&
	       status.st_ino == file.st_ino && status.st_dev == file.st_dev;
}

// At write(), for one descriptor: hands over the buffer and its length.
Expression at_write_to(int fd)
{
	return {{LWFP_OP_REG, 0, PERF_REG_X86_DI},
		{LWFP_OP_ZEXT, 0, 32},
		{LWFP_OP_CONST, 0, uint64_t(fd)},
		{LWFP_OP_EQ, 0, 0},
		{LWFP_OP_REQUIRE, 0, 0},
		{LWFP_OP_REG, 0, PERF_REG_X86_SI},
		{LWFP_OP_EMIT, 0, 0},
		{LWFP_OP_REG, 0, PERF_REG_X86_DX},
		{LWFP_OP_EMIT, 0, 0}};
}

size_t hash_of(const PerfMapLine &line)
{
	return std::hash<std::string_view>()(line.name) ^ line.address ^ line.size << 48;
}

class PerfMapCode final : public Environment {
public:
	PerfMapCode(const Process &process, bool newborn, std::shared_ptr<const RuntimeSetup> setup)
		: setup_(std::move(setup)),
		  source_(std::make_shared<CodeSource>(
			  CodeSource{"perf-map", format("/tmp/perf-%d.map", process.inner_pid()),
				     nullptr, false})),
		  first_look_(!newborn)
	{
		// An earlier program with this pid may have left a map behind.
		const Result<Fd> file = process.open_file(source_->path, false);
		struct stat status;
		if (!file || fstat(file->get(), &status))
			return;
		stale_ = !newborn && status.st_mtime < start_time(process.pid());
		if (newborn || stale_)
			reader_.skip(file->get());
	}

	void refresh(Process &process, const Range &, Findings &findings) override
	{
		if (std::exchange(stale_, false))
			findings.warnings.push_back(
				format("ignoring what %s holds: it is older than process %d",
				       source_->path.c_str(), process.pid()));

		const Status status = read_lines(process, findings);
		if (!status && status.error().code != ENOENT && !std::exchange(warned_, true))
			findings.warnings.push_back("ignoring the perf map: " +
						    status.error().message);
		first_look_ = false;
		functions_.drop_unmapped(process, findings);
	}

	void follow_image(Process &process, const CodeChange &image, Findings &findings) override
	{
		if (!setup_->names_probed || !image.unit->source->mapped_file)
			return;
		if (!image.added && image.unit->holds(write_)) {
			unhook(process);
			write_ = 0;
		}
		// A program's own write() may wrap the C library's, which stdio calls directly.
		if (!image.added || write_ || !address_of(*image.unit, "__libc_start_main"))
			return;
		write_ = address_of(*image.unit, "write").value_or(0);
		refresh(process, {}, findings);
	}

	void follow_hook(Process &process, const HookHit &hit, Findings &findings) override
	{
		if (hit.address != write_ || hooked_fd_ < 0)
			return;
		// Lines that slipped past as the hook went in come first.
		if (!std::exchange(caught_up_, true))
			refresh(process, {}, findings);
		if (!is_open_as(process, hooked_fd_, file_))
			return unhook(process);

		// Anything but one whole line has waited in a buffer while its code ran.
		const uint64_t buffer = hit.values[0], length = hit.values[1];
		if (length > PerfMapReader::MAX_LINE_BYTES || foreseen_.size() > MAX_FORESEEN)
			return;
		const std::string text = process.read({buffer, buffer + length});
		const auto line = parse_perf_map_line(text);
		if (!line || text.find('\n') != length - 1)
			return;
		foreseen_.insert(hash_of(*line));
		add(process, *line, true, findings);
		functions_.drop_unmapped(process, findings);
	}

	void for_each(const Visitor &visit) const override { functions_.for_each(visit); }

	std::unique_ptr<Environment> fork(const Process &child) const override
	{
		auto copy = std::make_unique<PerfMapCode>(child, true, setup_);
		copy->functions_ = functions_;
		copy->write_ = write_;
		// It has a map of its own, if any.
		copy->unhook(child);
		return copy;
	}

private:
	Status read_lines(Process &process, Findings &findings)
	{
		const Fd file = NEE_TRY(process.open_file(source_->path, false));
		if (fstat(file.get(), &file_))
			return fail_errno("%s", source_->path.c_str());
		// Anyone can write to /tmp, and the map says where to put breakpoints.
		if (file_.st_uid && file_.st_uid != process.owner())
			return fail("%s belongs to another user than the process does",
				    source_->path.c_str());
		if (file_.st_nlink > 1)
			return fail("%s is a hard link to another file", source_->path.c_str());
		hook(process);

		const auto visit = [&](const PerfMapLine &line) {
			const auto seen =
				foreseen_.empty() ? foreseen_.end() : foreseen_.find(hash_of(line));
			if (seen != foreseen_.end()) {
				foreseen_.erase(seen);
				return;
			}
			add(process, line, false, findings);
			search_due_ = true;
		};
		return reader_.read(file.get(), visit, first_look_ || process.gone());
	}

	void hook(const Process &process)
	{
		const uint64_t start = monotonic_ns();
		if (!write_ || !setup_->hooks || !search_due_ || start < next_search_)
			return;
		search_due_ = false;
		if (hooked_fd_ >= 0 && is_open_as(process, hooked_fd_, file_))
			return;
		if (hooked_fd_ >= 0)
			unhook(process);
		for (const int fd : list_ids(format("/proc/%d/fd", process.live_thread()))) {
			if (!is_open_as(process, fd, file_))
				continue;
			if (setup_->add_hook(process, {write_, 0, at_write_to(fd)}))
				hooked_fd_ = fd;
			caught_up_ = false;
			break;
		}
		next_search_ = start + (monotonic_ns() - start) * REST_FACTOR;
	}

	void unhook(const Process &process)
	{
		hooked_fd_ = -1;
		if (write_)
			setup_->remove_hook(process, write_);
	}

	void add(Process &process, const PerfMapLine &line, bool held, Findings &findings)
	{
		const Range range{line.address, line.address + std::max<uint64_t>(line.size, 1)};
		auto unit = std::make_shared<CodeUnit>(
			CodeUnit{range, source_, 0, std::string(line.name)});
		// V8 lists WebAssembly's second tier only after it has put it to use.
		wasm_tiers_ |= ends_with(line.name, "-liftoff");
		unit->held = held && !(wasm_tiers_ && ends_with(line.name, "-turbofan"));
		functions_.add(unit, findings);
		add_twins(process, *unit, findings);
	}

	// V8 lists its builtins where node's file has them, and runs a second mapping too.
	void add_twins(const Process &process, const CodeUnit &unit, Findings &findings)
	{
		const Mapping *home = process.mapping_at(unit.start);
		if (!home || !home->inode || !home->executable || home->writable || home->shared)
			return;
		const uint64_t offset = unit.start - home->start + home->offset;
		for (const Mapping &other : process.mappings()) {
			if (&other == home || !other.executable || !other.same_file(*home) ||
			    offset - other.offset >= other.size())
				continue;
			auto twin = std::make_shared<CodeUnit>(unit);
			twin->start = other.start + offset - other.offset;
			twin->end = twin->start + unit.size();
			functions_.add(twin, findings);
		}
	}

	std::shared_ptr<const RuntimeSetup> setup_;
	std::shared_ptr<const CodeSource> source_;
	PerfMapReader reader_;
	GeneratedCode functions_;
	struct stat file_ = {};
	bool first_look_;
	bool stale_ = false;
	bool warned_ = false;
	bool wasm_tiers_ = false;

	uint64_t write_ = 0; // the C library's, or zero
	int hooked_fd_ = -1;
	bool search_due_ = true;
	uint64_t next_search_ = 0;
	bool caught_up_ = false;
	std::unordered_multiset<size_t> foreseen_; // lines that the file has yet to show
};

} // namespace

std::unique_ptr<Environment> follow_perf_map(const Process &process, bool newborn,
					     std::shared_ptr<const RuntimeSetup> setup)
{
	return std::make_unique<PerfMapCode>(process, newborn, std::move(setup));
}

} // namespace nee
