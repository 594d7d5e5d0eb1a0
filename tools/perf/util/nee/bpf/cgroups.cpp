// SPDX-License-Identifier: GPL-2.0
#include "nee/bpf/cgroups.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

Fd open_folder(const std::string &path)
{
	Fd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	struct statfs system;
	if (folder && (fstatfs(folder.get(), &system) || system.f_type != CGROUP2_SUPER_MAGIC))
		folder.reset();
	return folder;
}

// A mount may show only part of the hierarchy, as in a container.
Result<Fd> open_in_hierarchy(const std::string &name)
{
	const std::string mounts = NEE_TRY(read_file("/proc/self/mountinfo"));
	for (std::string_view rest = mounts; !rest.empty();) {
		std::string_view line = take_line(rest);
		if (!contains(line, " - cgroup2 "))
			continue;
		for (int skipped = 0; skipped < 3; skipped++)
			take_word(line);
		const std::string root(take_word(line)), mount_point(take_word(line));
		const std::string path = (starts_with(name, "/") ? "" : "/") + name + "/";
		std::string_view inside = path;
		if (!consume(inside, root == "/" ? root : root + "/") || starts_with(inside, "../"))
			continue;
		if (Fd folder = open_folder(mount_point + "/" + std::string(inside)))
			return folder;
	}
	return fail("no cgroup2 file system that is mounted here has the cgroup '%s'",
		    name.c_str());
}

} // namespace

Result<Fd> open_cgroup(const std::string &name)
{
	if (Fd folder = open_folder(name))
		return folder;
	return open_in_hierarchy(name);
}

Result<Fd> open_cgroup_of(pid_t pid)
{
	const Result<std::string> groups = read_file(format("/proc/%d/cgroup", pid));
	for (std::string_view rest = groups ? *groups : std::string_view(); !rest.empty();) {
		if (std::string_view line = take_line(rest); consume(line, "0::"))
			return open_in_hierarchy(std::string(line));
	}
	return fail("process %d is in no cgroup v2", pid);
}

} // namespace nee
