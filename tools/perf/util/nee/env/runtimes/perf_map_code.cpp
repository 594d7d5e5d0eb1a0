// SPDX-License-Identifier: GPL-2.0
/*
 * A line of a perf map reaches us in one of two ways. If the runtime is held at the
 * write() that carries it (see MapWrites), it is taken from the thread's buffer, and its
 * function is armed before it can run. Otherwise it is read from the file at the next
 * poll. A line that came the first way is remembered, and skipped when the file shows it.
 */
#include "nee/env/runtimes/perf_map_code.hpp"

#include <ctime>
#include <sys/stat.h>
#include <unistd.h>
#include <unordered_set>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/generated_code.hpp"
#include "nee/env/runtimes/map_writes.hpp"
#include "nee/image/perf_map.hpp"

namespace nee {
namespace {

// Lines whose write() fails never reach the file.
constexpr size_t MAX_FORESEEN = 1 << 16;
// stdio's buffers, and the pieces in which a long write() appears, are multiples of this.
constexpr size_t BUFFER_BYTES = 4096;

// What a process may have done by the time that it is first followed.
enum class Stage {
	Newborn,
	Forked,
	Running
};

// A file that an earlier program with this pid has left behind.
bool is_older_than(const struct stat &file, pid_t pid, Stage found)
{
	// Both times are rounded down, and the clock of files may be set in a long life.
	const uint64_t slack = found == Stage::Forked ? 20 * NS_PER_MS : 3 * NS_PER_SECOND;
	const auto ns = [](const timespec &time) {
		return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
	};
	const Result<ProcessStat> stat = read_process_stat(pid);
	timespec now, uptime;
	if (!stat || clock_gettime(CLOCK_REALTIME, &now) || clock_gettime(CLOCK_BOOTTIME, &uptime))
		return false;
	const uint64_t boot = ns(now) - ns(uptime), tick = NS_PER_SECOND / sysconf(_SC_CLK_TCK);
	return ns(file.st_mtim) + slack < boot + stat->start_ticks * tick;
}

size_t hash_of(const PerfMapLine &line)
{
	return std::hash<std::string_view>()(line.name) ^ line.address ^ line.size << 48;
}

class PerfMapCode final : public Environment {
public:
	PerfMapCode(const Process &process, Stage found, MapWrites writes)
		: writes_(std::move(writes)),
		  source_(std::make_shared<CodeSource>(
			  CodeSource{"perf-map", format("/tmp/perf-%d.map", process.inner_pid()),
				     nullptr, false}))
	{
		const Result<Fd> file = process.open_file(source_->path, false);
		struct stat status;
		if (!file || fstat(file->get(), &status))
			return;
		if (found != Stage::Newborn && !is_older_than(status, process.pid(), found))
			return;
		reader_.skip(file->get());
		stale_ = found == Stage::Running;
	}

	void refresh(Process &process, const Range &, Findings &findings) override
	{
		if (std::exchange(stale_, false))
			findings.warnings.push_back(
				format("ignoring what %s holds: it is older than process %d",
				       source_->path.c_str(), process.pid()));

		const size_t before = findings.changes.size();
		const auto status = read_lines(process, findings);
		writes_.refresh(process, file_, findings.changes.size() > before);
		if (!status && status.error().code != ENOENT && !std::exchange(warned_, true))
			findings.warnings.push_back("ignoring the perf map: " +
						    status.error().message);
		functions_.drop_unmapped(process, findings);
	}

	void follow_image(Process &process, const CodeChange &image, Findings &) override
	{
		writes_.follow_image(process, image);
		writes_.refresh(process, file_, false);
	}

	void follow_hook(Process &process, const HookHit &hit, Findings &findings) override
	{
		if (writes_.is_behind(hit))
			refresh(process, {}, findings);
		const std::string text = writes_.take(process, hit, file_);
		if (text.empty() || foreseen_.size() > MAX_FORESEEN)
			return;

		// A buffer is written when it is full, which can be in the middle of a line.
		std::string pending = std::exchange(torn_, {}) + text;
		if (text.size() % BUFFER_BYTES == 0) {
			const size_t whole = pending.rfind('\n') + 1;
			torn_ = pending.substr(whole, PerfMapReader::MAX_LINE_BYTES);
			pending.resize(whole);
		}
		const bool alone = !contains(trim(text), "\n") && pending == text;
		for (std::string_view rest = pending; !rest.empty();) {
			const auto line = parse_perf_map_line(take_saved_line(rest));
			// Lines that come together have waited in a buffer while their code ran.
			if (!line || !(alone || runtime_of(line->name).lists_code_before_use()))
				continue;
			foreseen_.insert(hash_of(*line));
			add(process, *line, true, findings);
		}
		functions_.drop_unmapped(process, findings);
	}

	void for_each(const Visitor &visit) const override { functions_.for_each(visit); }

	std::unique_ptr<Environment> fork(const Process &child) const override
	{
		auto copy = std::make_unique<PerfMapCode>(child, Stage::Forked, writes_.fork());
		copy->functions_ = functions_;
		return copy;
	}

private:
	// A runtime may delete its map as it exits, before the last lines have been read.
	Status open_map(const Process &process)
	{
		Result<Fd> named = process.open_file(source_->path, false);
		if (named)
			map_ = std::move(*named);
		else if (!map_ || named.error().code != ENOENT)
			return named.error();
		return {};
	}

	Status read_lines(Process &process, Findings &findings)
	{
		file_.reset();
		NEE_CHECK(open_map(process));
		struct stat status;
		if (fstat(map_.get(), &status))
			return fail_errno("%s", source_->path.c_str());
		// Anyone can write to /tmp, and the map says where to put breakpoints.
		if (status.st_uid && status.st_uid != process.owner())
			return fail("%s belongs to another user than the process does",
				    source_->path.c_str());
		if (status.st_nlink > 1)
			return fail("%s is a hard link to another file", source_->path.c_str());
		file_ = status;

		const auto visit = [&](const PerfMapLine &line) {
			const auto seen =
				foreseen_.empty() ? foreseen_.end() : foreseen_.find(hash_of(line));
			if (seen != foreseen_.end())
				foreseen_.erase(seen);
			else
				add(process, line, false, findings);
		};
		// A last line without a newline is whole, unless a full buffer may have cut it.
		return reader_.read(map_.get(), visit,
				    status.st_size % BUFFER_BYTES || process.gone());
	}

	void add(Process &process, const PerfMapLine &line, bool held, Findings &findings)
	{
		const Range range{line.address, line.address + std::max<uint64_t>(line.size, 1)};
		CodeUnit function{range, source_, 0, std::string(line.name)};
		function.held = held;
		add_twins(process, *functions_.add_listed(process, std::move(function), findings),
			  findings);
	}

	// A runtime may list code where its own file has it, and run a second mapping of
	// that file too, as V8 does with its builtins.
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

	MapWrites writes_;
	std::shared_ptr<const CodeSource> source_;
	Fd map_;
	PerfMapReader reader_;
	GeneratedCode functions_;
	std::optional<struct stat> file_; // if it can be trusted
	bool stale_ = false;
	bool warned_ = false;
	std::string torn_; // the start of a line, from the end of the last write()
	std::unordered_multiset<size_t> foreseen_; // lines that the file has yet to show
};

} // namespace

std::unique_ptr<Environment> follow_perf_map(const Process &process, bool newborn,
					     std::shared_ptr<const RuntimeSetup> setup)
{
	return std::make_unique<PerfMapCode>(process, newborn ? Stage::Newborn : Stage::Running,
					     MapWrites(std::move(setup)));
}

} // namespace nee
