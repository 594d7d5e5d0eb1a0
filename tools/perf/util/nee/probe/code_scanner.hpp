/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_CODE_SCANNER_HPP
#define PERF_NEE_PROBE_CODE_SCANNER_HPP

#include <string>
#include <vector>

#include "nee/probe/blind_spots.hpp"
#include "nee/probe/code_log.hpp"

namespace nee {

// To scan a process is to ask its environments what code has come or gone, and to hand those
// changes to each probe's Sites and to the code log.
class CodeScanner {
public:
	CodeScanner(Router &router, const ProbeList &probes, BlindSpots &blind_spots, bool keep_log)
		: router_(router), probes_(probes), blind_spots_(blind_spots), keep_log_(keep_log)
	{
	}

	// Chooses the environments that the probes and the log need.
	Status set_up(const std::vector<ImageSpec> &images);
	const EnvironmentSetup &setup() const { return setup_; }

	// `fresh` is memory that has just become executable. This sets the reason's `since`.
	void scan(TrackedProcess &tracked, ScanReason reason, const Range &fresh);
	// The same for the code that a runtime is publishing at a hook.
	void follow_hook(TrackedProcess &tracked, const HookHit &hit, bool files_held);

	// For a process that is no longer followed: warns if its samples lack a runtime's names.
	void check_names(const TrackedProcess &tracked, bool is_root);
	void log(CodeRecord record);
	const CodeLog &log() const { return log_; }
	void shorten_log(uint64_t time) { forget_before(log_, time); }
	// Each is kept once, and only the first few are.
	void warn(const std::string &warning);
	std::vector<std::string> warnings() const;

	// Null if there is none.
	void use_watch(Watch *watch) { watch_ = watch; }

private:
	void apply(TrackedProcess &tracked, const Findings &findings, ScanReason reason);
	void log_unmapped(CodeRecord record, const Range &hole);
	void note_unseen_calls(const TrackedProcess &tracked, const Findings &findings);

	Router &router_;
	const ProbeList &probes_;
	BlindSpots &blind_spots_;
	const bool keep_log_;
	Watch *watch_ = nullptr;
	EnvironmentSetup setup_;
	std::vector<std::string> warnings_;
	CodeLog log_;
};

// Fails if the tool is nearly out of descriptors. A scan opens files, and would take one that
// it cannot open for one that is not there.
Status check_spare_descriptors();

} // namespace nee

#endif
