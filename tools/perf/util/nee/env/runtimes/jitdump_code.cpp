// SPDX-License-Identifier: GPL-2.0
/*
 * A jitdump is polled, as nothing holds its writer. Each record has the time at which its
 * code was made, so samples are named rightly however late it is read. It also has a copy
 * of the code, which shows whether that is still in memory.
 */
#include "nee/env/runtimes/jitdump_code.hpp"

#include <cinttypes>
#include <sys/stat.h>
#include <unordered_map>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/generated_code.hpp"
#include "nee/image/jitdump.hpp"

namespace nee {
namespace {

// A record that seems older than this was timed by another clock than CLOCK_MONOTONIC.
constexpr uint64_t MAX_DELAY = 24 * 3600 * NS_PER_SECOND;

class JitdumpCode final : public Environment {
public:
	JitdumpCode(bool newborn, bool recorded)
		: recorded_(recorded), newborn_(newborn), must_be_whole_(!newborn)
	{
	}

	void refresh(Process &process, const Range &, Findings &findings) override
	{
		if (version_ != process.mappings_version())
			find_file(process, findings);
		version_ = process.mappings_version();
		if (file_) {
			const auto visit = [&](const JitRecord &record) {
				return record.moved_from ? move(process, record, findings)
							 : load(process, record, findings);
			};
			warn(reader_.read(file_.get(), visit), findings);
			if (must_be_whole_)
				warn(reader_.check_end(), findings);
		}
		must_be_whole_ = false;
		functions_.drop_unmapped(process, findings);
	}

	void expire() override { must_be_whole_ = true; }

	void for_each(const Visitor &visit) const override { functions_.for_each(visit); }

	std::unique_ptr<Environment> fork(const Process &) const override
	{
		auto copy = std::make_unique<JitdumpCode>(true, recorded_);
		copy->functions_ = functions_;
		return copy;
	}

private:
	// The file is read to its end, even if the runtime unmaps it first.
	void find_file(const Process &process, Findings &findings)
	{
		const std::string name = format("/jit-%d.dump", process.inner_pid());
		for (const Mapping &mapping : process.mappings()) {
			if (!mapping.inode || !(ends_with(mapping.path, name) ||
						ends_with(mapping.path, name + " (deleted)")))
				continue;
			if (mapping.same_file(marker_))
				return;
			marker_ = mapping;
			source_ = std::make_shared<CodeSource>(
				CodeSource{"jitdump", mapping.path, nullptr, false});
			return warn(open(process), findings);
		}
	}

	Status open(const Process &process)
	{
		file_.reset();
		reader_ = {};
		Fd file = NEE_TRY(process.open_mapped(marker_));
		struct stat status;
		if (fstat(file.get(), &status))
			return fail_errno("fstat");
		if (status.st_uid && status.st_uid != process.owner())
			return fail("ignored, as it belongs to another user than the process does");
		file_ = std::move(file);
		return {};
	}

	// Zero unless the time can be CLOCK_MONOTONIC's.
	uint64_t birth_of(const JitRecord &record) const
	{
		if (!record.time || record.time > monotonic_ns() ||
		    record.time + (newborn_ ? 0 : MAX_DELAY) < followed_since_)
			return 0;
		return std::max(record.time, followed_since_);
	}

	CodeRef add(const Process &process, const JitRecord &record, std::string_view name,
		    Findings &findings)
	{
		const Range range{record.address, record.address + record.size};
		CodeUnit function{range, source_, 0, std::string(name), birth_of(record)};
		return record.size ? functions_.add_listed(process, std::move(function), findings)
				   : std::make_shared<CodeUnit>(std::move(function));
	}

	// A record can wait in a buffer for longer than its code lives.
	Status load(const Process &process, const JitRecord &record, Findings &findings)
	{
		const CodeRef function = add(process, record, record.name, findings);
		if (recorded_)
			function->copy = FunctionCopy::keep(reader_.copy_of(
				file_.get(), record, runtime_of(*function).jitdump_line_bias()));
		const std::string bytes =
			process.read({record.address, record.address + record.first_bytes.size()});
		if (!bytes.empty() && !is_same_code(record.first_bytes, bytes)) {
			functions_.remove(function, findings);
			if (departed_.size() < GeneratedCode::MAX_FUNCTIONS)
				departed_[record.address] = function;
		}
		return {};
	}

	Status move(const Process &process, const JitRecord &record, Findings &findings)
	{
		const CodeRef old = functions_.at(*record.moved_from);
		// Memory no longer shows it at its old address, so load() let it go.
		const auto gone = departed_.extract(*record.moved_from);
		if (!old && !gone)
			return fail("it moves code from %#" PRIx64 ", where there is none",
				    *record.moved_from);
		if (old)
			functions_.remove(old, findings);
		const CodeUnit &moved = *(old ? old : gone.mapped());
		add(process, record, moved.name, findings)->copy = moved.copy;
		if (!std::exchange(moves_, true))
			warn(fail("the runtime moves code, and a breakpoint that it copies raises SIGTRAP; turn its compaction off before probing"),
			     findings);
		return {};
	}

	void warn(const Status &status, Findings &findings) const
	{
		if (!status)
			findings.warnings.push_back(source_->path + ": " + status.error().message);
	}

	std::shared_ptr<const CodeSource> source_;
	Mapping marker_;
	Fd file_;
	JitdumpReader reader_;
	GeneratedCode functions_;
	std::unordered_map<uint64_t, CodeRef> departed_;
	uint64_t version_ = 0;
	uint64_t followed_since_ = monotonic_ns();
	bool recorded_;
	bool newborn_;
	bool must_be_whole_;
	bool moves_ = false;
};

} // namespace

std::unique_ptr<Environment> follow_jitdump(bool newborn, const RuntimeSetup &setup)
{
	return std::make_unique<JitdumpCode>(newborn, setup.recorded);
}

} // namespace nee
