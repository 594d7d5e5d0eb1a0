// SPDX-License-Identifier: GPL-2.0
#include "nee/base/system.hpp"

#include <algorithm>
#include <climits>
#include <ctime>
#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nee/base/text.hpp"

// perf builds with a short list of system calls that hides the C library's.
#ifndef __NR_pidfd_open
#define __NR_pidfd_open 434
#endif
#ifndef __NR_openat2
#define __NR_openat2 437
#endif

namespace nee {

void Fd::reset(int fd)
{
	if (fd_ >= 0)
		close(fd_);
	fd_ = fd;
}

uint64_t monotonic_ns()
{
	timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

Result<std::string> read_file(const std::string &path)
{
	const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
	std::string text;
	char block[16384];
	ssize_t size = -1;
	while (file && (size = read(file.get(), block, sizeof(block))) > 0)
		text.append(block, size);
	if (size < 0)
		return fail_errno("cannot read %s", path.c_str());
	return text;
}

Result<Fd> open_regular(const std::string &path, int root, bool follow_link)
{
	open_how how = {};
	how.flags = O_PATH | O_CLOEXEC | (follow_link ? 0 : O_NOFOLLOW);
	how.resolve = RESOLVE_IN_ROOT;
	const Fd place(root < 0 ? open(path.c_str(), how.flags)
				: syscall(__NR_openat2, root, path.c_str(), &how, sizeof(how)));
	struct stat status;
	if (!place || fstat(place.get(), &status))
		return fail_errno("cannot open %s", path.c_str());
	if (!S_ISREG(status.st_mode))
		return fail("%s is %s", path.c_str(),
			    S_ISLNK(status.st_mode) ? "a symbolic link" : "not a regular file");

	// The file's owner could keep us waiting with a lease.
	Fd file(open(format("/proc/self/fd/%d", place.get()).c_str(),
		     O_RDONLY | O_CLOEXEC | O_NONBLOCK));
	if (!file)
		return fail_errno("cannot open %s", path.c_str());
	return file;
}

std::vector<pid_t> list_ids(const std::string &folder)
{
	std::vector<pid_t> ids;
	DIR *entries = opendir(folder.c_str());
	if (!entries)
		return ids;
	while (const dirent *entry = readdir(entries)) {
		if (const auto id = parse_number(entry->d_name))
			ids.push_back(*id);
	}
	closedir(entries);
	std::sort(ids.begin(), ids.end());
	return ids;
}

std::vector<pid_t> threads_of(pid_t pid)
{
	return list_ids(format("/proc/%d/task", pid));
}

char thread_state(pid_t pid, pid_t tid)
{
	const Result<std::string> stat = read_file(format("/proc/%d/task/%d/stat", pid, tid));
	if (!stat)
		return 0;
	const std::string_view fields = trim(std::string_view(*stat).substr(stat->rfind(')') + 1));
	return fields.empty() ? '\0' : fields.front();
}

std::string real_path(const std::string &path)
{
	char resolved[PATH_MAX];
	return realpath(path.c_str(), resolved) ? resolved : path;
}

Fd open_pidfd(pid_t pid)
{
	return Fd(syscall(__NR_pidfd_open, pid, 0));
}

Fd open_perf_event(const perf_event_attr &attr, pid_t tid, int cpu, int group)
{
	return Fd(syscall(__NR_perf_event_open, &attr, tid, cpu, group, PERF_FLAG_FD_CLOEXEC));
}

} // namespace nee
