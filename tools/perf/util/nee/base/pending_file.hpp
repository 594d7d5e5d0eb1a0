/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BASE_PENDING_FILE_HPP
#define PERF_NEE_BASE_PENDING_FILE_HPP

#include <string>
#include <string_view>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// A private file that replaces its destination once it is whole. Until then it has no name,
// so nothing is left of it however the tool ends. Where the file system has no O_TMPFILE, it
// is named beside the destination, and the next one removes it if the tool was killed.
class PendingFile {
public:
	static Result<PendingFile> create(const std::string &destination);
	PendingFile(PendingFile &&other) = default;
	~PendingFile();

	int fd() const { return fd_.get(); }
	// Opens it again, in this process or a fork of it.
	std::string path() const;
	const std::string &destination() const { return destination_; }
	void extend_destination(const std::string &suffix) { destination_ += suffix; }

	Status write(std::string_view bytes);
	Status commit() { return commit_as(destination_); }
	Status commit_as(const std::string &path);
	// As perf does, first renames a destination that has content to NAME.old.
	Status commit_with_backup();

private:
	PendingFile() = default;
	Status give_name();

	Fd fd_;		   // closed once committed
	std::string name_; // empty while it has none
	std::string destination_;
};

// Whether both paths lead to one file, which need not exist yet, by any spelling or link.
bool same_file(const std::string &one, const std::string &other);

} // namespace nee

#endif
