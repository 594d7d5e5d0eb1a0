/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_PROFILE_EXPORT_FILE_HPP
#define PERF_NEE_OUTPUT_PROFILE_EXPORT_FILE_HPP

#include <optional>
#include <string>

#include "nee/base/pending_file.hpp"

namespace nee {

// Where an export goes: standard output for "-", or else a file that replaces its destination
// once it is whole. It never replaces a recording.
class ExportFile {
public:
	static Result<ExportFile> create(const std::string &path);

	// Append to this, and call spill() often, which writes it out once it is large.
	std::string &text() { return text_; }
	void spill();
	// Fails if any write has.
	Status commit();

private:
	ExportFile() = default;
	void flush();

	std::optional<PendingFile> file_;
	std::string text_;
	Status written_;
};

} // namespace nee

#endif
