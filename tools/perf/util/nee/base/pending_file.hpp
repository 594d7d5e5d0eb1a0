/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_PENDING_FILE_HPP
#define PERF_NEE_BASE_PENDING_FILE_HPP

#include <string>
#include <string_view>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// A private file that is written beside its destination, and removed unless it
// gets there. Whatever is at the destination is untouched until then.
class PendingFile {
public:
	static Result<PendingFile> create(const std::string &destination);
	PendingFile(PendingFile &&other) = default;
	~PendingFile();

	int fd() const { return fd_.get(); }
	const std::string &path() const { return path_; }
	const std::string &destination() const { return destination_; }

	Status write(std::string_view bytes);
	Status commit() { return commit_as(destination_); }
	Status commit_as(const std::string &path);
	// As perf does, first renames a destination that has content to NAME.old.
	Status commit_with_backup();

private:
	PendingFile() = default;

	Fd fd_; // closed once committed
	std::string path_;
	std::string destination_;
};

} // namespace nee

#endif
