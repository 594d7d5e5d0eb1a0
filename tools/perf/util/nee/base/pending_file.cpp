// SPDX-License-Identifier: GPL-2.0
#include "nee/base/pending_file.hpp"

#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace nee {

Result<PendingFile> PendingFile::create(const std::string &destination)
{
	struct stat status;
	PendingFile file;

	if (destination.empty() || destination == "-" ||
	    (!stat(destination.c_str(), &status) && !S_ISREG(status.st_mode)))
		return fail("cannot write '%s': the output must be a regular file",
			    destination.c_str());
	file.destination_ = destination;
	file.path_ = destination + ".XXXXXX";
	file.fd_.reset(mkostemp(file.path_.data(), O_CLOEXEC));
	if (!file.fd_)
		return fail_errno("cannot write %s", destination.c_str());
	return file;
}

PendingFile::~PendingFile()
{
	if (fd_)
		unlink(path_.c_str());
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
	if (rename(path_.c_str(), path.c_str()))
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
	if (rename(destination_.c_str(), backup.c_str()))
		return fail_errno("cannot rename %s to %s", destination_.c_str(), backup.c_str());
	Status committed = commit();

	if (!committed)
		rename(backup.c_str(), destination_.c_str());
	return committed;
}

} // namespace nee
