/* SPDX-License-Identifier: GPL-2.0 */
/* The CSV of raw samples, which a later run can take as its baseline. */
#ifndef PERF_NEE_HOOKCOST_BENCH_SAMPLES_HPP
#define PERF_NEE_HOOKCOST_BENCH_SAMPLES_HPP

#include <string>

#include "nee/base/pending_file.hpp"
#include "nee/hookcost/statistics.hpp"

namespace nee {

constexpr uint64_t MAX_ROUNDS = 1000;

class SampleFile {
public:
	static Result<SampleFile> create(const std::string &path);

	// `workload` and `hook` are not quoted, so they must not come from the user.
	Status add(const std::string &workload, const std::string &hook, bool attached,
		   const Rounds &rounds);
	Status commit() { return file_.commit(); }

private:
	explicit SampleFile(PendingFile file) : file_(std::move(file)) {}

	PendingFile file_;
};

struct SavedBaseline {
	std::string workload;
	Rounds rounds{};
};

// The detached samples of `workload`; if that is empty, of the first in the text.
Result<SavedBaseline> parse_baseline(std::string_view text, const std::string &workload);
Result<SavedBaseline> read_baseline(const std::string &path, const std::string &workload);

} // namespace nee

#endif
