/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_RECORD_EXPORTS_HPP
#define PERF_NEE_CMD_RECORD_EXPORTS_HPP

#include <string>
#include <vector>

#include "nee/cmd/options.hpp"
#include "nee/output/profile/formats.hpp"

namespace nee {

// record's --export and --flamegraph.
class RecordExports {
public:
	// They refer to this.
	std::vector<Option> options();
	bool empty() const { return exports_.empty(); }

	// Fails, before anything is recorded, if a file could not be written, or would replace
	// any that belongs to the recording.
	Status check(const std::string &recording) const;
	// `stamp` goes before each one's extension.
	std::vector<std::string> paths(const std::string &stamp) const;
	Status write(const std::string &recording, const std::string &stamp) const;

private:
	struct Export {
		const char *option = nullptr;
		std::string path;
		const ExportFormat *format = nullptr;
	};

	std::vector<Export> exports_;
};

} // namespace nee

#endif
