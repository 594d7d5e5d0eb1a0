// SPDX-License-Identifier: GPL-2.0
#include "nee/target/privileged_exec.hpp"

#include <climits>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/target/process.hpp"

namespace nee {
namespace {

bool may_trace_anything()
{
	constexpr unsigned SYS_PTRACE_BIT = 19;
	const Result<std::string> status = read_file("/proc/self/status");
	for (std::string_view rest = status ? std::string_view(*status) : ""; !rest.empty();) {
		if (std::string_view line = take_line(rest); consume(line, "CapEff:"))
			return parse_hex(trim(line)).value_or(0) >> SYS_PTRACE_BIT & 1;
	}
	return false;
}

std::string path_of(pid_t tid, const arch::SystemCall &exec)
{
	const bool at = exec.name == arch::SystemCall::Name::Execveat;
	const int folder = at ? int(exec.arguments[0]) : AT_FDCWD;
	char path[PATH_MAX + 1] = {};
	read_memory(tid, exec.arguments[at], path, PATH_MAX);
	const std::string start = *path == '/'	       ? "root"
				  : folder == AT_FDCWD ? "cwd"
						       : format("fd/%d", folder);
	return format("/proc/%d/%s%s%s", tid, start.c_str(), *path ? "/" : "", path);
}

} // namespace

bool would_lose_privilege(pid_t tid, const arch::SystemCall &exec)
{
	static const bool exempt = may_trace_anything();
	struct stat file;
	const std::string path = exempt ? "" : path_of(tid, exec);
	if (exempt || stat(path.c_str(), &file))
		return false;
	return (file.st_mode & S_ISUID && file.st_uid != geteuid()) ||
	       (file.st_mode & S_ISGID && file.st_gid != getegid()) ||
	       getxattr(path.c_str(), "security.capability", nullptr, 0) > 0;
}

} // namespace nee
