// SPDX-License-Identifier: GPL-2.0
#include "nee/base/pending_file.hpp"

#include <cinttypes>
#include <cstdio>
#include <fcntl.h>
#include <filesystem>
#include <random>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

namespace fs = std::filesystem;

constexpr const char *TEMPORARY_MARK = ".nee-pending-";
constexpr int MAX_LINKS = 40;

std::string temporary_name(const std::string &destination)
{
	return format("%s%s%08" PRIx32, destination.c_str(), TEMPORARY_MARK,
		      uint32_t(std::random_device()()));
}

fs::path folder_of(const fs::path &path)
{
	return path.has_parent_path() ? path.parent_path() : ".";
}

// A file that is still being written is locked.
void remove_abandoned_files(const std::string &destination)
{
	const std::string prefix = std::string(base_name(destination)) + TEMPORARY_MARK;
	std::error_code error;

	for (fs::directory_iterator entry(folder_of(destination), error), end; entry != end;
	     entry.increment(error)) {
		if (!starts_with(entry->path().filename().native(), prefix))
			continue;
		const Result<Fd> file = open_regular(entry->path(), -1, false);

		if (file && !flock(file->get(), LOCK_SH | LOCK_NB))
			unlink(entry->path().c_str());
	}
}

// Unlike weakly_canonical(), this follows a link to a file that does not exist.
fs::path resolve(fs::path path)
{
	std::error_code ignored;

	for (int links = 0; links < MAX_LINKS && fs::is_symlink(path, ignored); links++)
		path = folder_of(path) / fs::read_symlink(path, ignored);
	return path;
}

} // namespace

bool same_file(const std::string &one, const std::string &other)
{
	const fs::path left = resolve(one), right = resolve(other);
	std::error_code ignored;

	return fs::equivalent(left, right, ignored) ||
	       (left.filename() == right.filename() &&
		fs::equivalent(folder_of(left), folder_of(right), ignored));
}

Result<PendingFile> PendingFile::create(const std::string &destination)
{
	constexpr mode_t PRIVATE = S_IRUSR | S_IWUSR;
	struct stat status;
	PendingFile file;

	if (destination.empty() || destination == "-" ||
	    (!stat(destination.c_str(), &status) && !S_ISREG(status.st_mode)))
		return fail("cannot write '%s': the output must be a regular file",
			    destination.c_str());
	// The longest name that it will have must be valid.
	if (lstat(temporary_name(destination).c_str(), &status) && errno != ENOENT)
		return fail_errno("cannot write %s", destination.c_str());
	file.destination_ = destination;
	file.fd_.reset(
		open(folder_of(destination).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, PRIVATE));
	if (!file.fd_ && errno == EOPNOTSUPP) {
		remove_abandoned_files(destination);
		file.name_ = temporary_name(destination);
		file.fd_.reset(
			open(file.name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, PRIVATE));
	}
	if (!file.fd_)
		return fail_errno("cannot write %s", destination.c_str());
	flock(file.fd(), LOCK_EX | LOCK_NB);
	return file;
}

PendingFile::~PendingFile()
{
	if (fd_ && !name_.empty())
		unlink(name_.c_str());
}

std::string PendingFile::path() const
{
	return name_.empty() ? format("/proc/self/fd/%d", fd()) : name_;
}

// linkat() cannot replace a file, so the destination is reached by way of another name.
Status PendingFile::give_name()
{
	if (!name_.empty())
		return {};
	std::string name = temporary_name(destination_);

	if (linkat(AT_FDCWD, path().c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW))
		return fail_errno("cannot write %s", destination_.c_str());
	name_ = std::move(name);
	return {};
}

Status PendingFile::write(std::string_view bytes)
{
	while (!bytes.empty()) {
		ssize_t written = ::write(fd(), bytes.data(), bytes.size());

		if (written < 0)
			return fail_errno("cannot write %s", destination_.c_str());
		bytes.remove_prefix(written);
	}
	return {};
}

Status PendingFile::commit_as(const std::string &path)
{
	NEE_CHECK(give_name());
	if (rename(name_.c_str(), path.c_str()))
		return fail_errno("cannot write %s", path.c_str());
	fd_.reset();
	return {};
}

Status PendingFile::commit_with_backup()
{
	std::string backup = destination_ + ".old";
	struct stat status;

	if (stat(destination_.c_str(), &status) || !status.st_size)
		return commit();
	NEE_CHECK(give_name());
	if (rename(destination_.c_str(), backup.c_str()))
		return fail_errno("cannot rename %s to %s", destination_.c_str(), backup.c_str());
	Status committed = commit();

	if (!committed)
		rename(backup.c_str(), destination_.c_str());
	return committed;
}

} // namespace nee
