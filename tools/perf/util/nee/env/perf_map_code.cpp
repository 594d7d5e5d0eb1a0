// SPDX-License-Identifier: GPL-2.0
#include "nee/env/perf_map_code.h"

#include <ctime>
#include <map>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/image/perf_map.h"
#include "nee/text.h"

namespace nee {
namespace {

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

class PerfMapCode final : public Environment {
public:
	PerfMapCode(const Process &process, bool newborn)
		: source_(std::make_shared<CodeSource>(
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

		const size_t before = findings.changes.size();
		const Status status = read_lines(process, findings);
		if (!status && status.error().code != ENOENT && !std::exchange(warned_, true))
			findings.warnings.push_back("ignoring the perf map: " +
						    status.error().message);
		first_look_ = false;

		if (findings.changes.size() > before || process.mappings_version() != version_)
			drop_unmapped(process, findings);
	}

	void for_each(const Visitor &visit) const override
	{
		for (const auto &[address, unit] : functions_)
			visit(unit);
	}

	std::unique_ptr<Environment> fork(const Process &child) const override
	{
		auto copy = std::make_unique<PerfMapCode>(child, true);
		copy->functions_ = functions_;
		return copy;
	}

private:
	Status read_lines(Process &process, Findings &findings)
	{
		const Fd file = NEE_TRY(process.open_file(source_->path, false));
		struct stat status;
		if (fstat(file.get(), &status))
			return fail_errno("%s", source_->path.c_str());
		// Anyone can write to /tmp, and the map says where to put breakpoints.
		if (status.st_uid && status.st_uid != process.owner())
			return fail("%s belongs to another user than the process does",
				    source_->path.c_str());

		std::vector<CodeRef> listed;
		const auto collect = [&](const PerfMapLine &line) {
			const Range range{line.address,
					  line.address + std::max<uint64_t>(line.size, 1)};
			listed.push_back(std::make_shared<CodeUnit>(
				CodeUnit{range, source_, 0, std::string(line.name)}));
		};
		const Status read =
			reader_.read(file.get(), collect, first_look_ || process.gone());

		// After the lines, so that the mappings are no older than they are.
		if (!listed.empty())
			process.reload_mappings();
		for (const CodeRef &unit : listed) {
			add(unit, findings);
			add_twins(process, *unit, findings);
		}
		return read;
	}

	void add(const CodeRef &unit, Findings &findings)
	{
		auto next = functions_.lower_bound(unit->start);
		if (next != functions_.begin() && std::prev(next)->second->overlaps(*unit))
			--next;
		functions_.emplace_hint(drop(next, unit->end, findings), unit->start, unit);
		findings.changes.push_back({true, unit});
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
			add(twin, findings);
		}
	}

	using Functions = std::map<uint64_t, CodeRef>;

	// Drops the functions from `next` on that start below `end`.
	Functions::iterator drop(Functions::iterator next, uint64_t end, Findings &findings)
	{
		while (next != functions_.end() && next->first < end) {
			findings.changes.push_back({false, next->second});
			next = functions_.erase(next);
		}
		return next;
	}

	void drop_unmapped(const Process &process, Findings &findings)
	{
		version_ = process.mappings_version();
		if (process.gone())
			return;
		uint64_t hole = 0;
		for (const Mapping &mapping : process.mappings()) {
			drop(functions_.lower_bound(hole), mapping.start, findings);
			hole = mapping.end;
		}
		drop(functions_.lower_bound(hole), UINT64_MAX, findings);
	}

	std::shared_ptr<const CodeSource> source_;
	PerfMapReader reader_;
	Functions functions_; // by address; no two overlap
	uint64_t version_ = 0;
	bool first_look_;
	bool stale_ = false;
	bool warned_ = false;
};

} // namespace

std::unique_ptr<Environment> follow_perf_map(const Process &process, bool newborn)
{
	return std::make_unique<PerfMapCode>(process, newborn);
}

} // namespace nee
