// SPDX-License-Identifier: GPL-2.0
#include "nee/target/process_tree.hpp"

#include <cerrno>
#include <fcntl.h>
#include <map>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/target/process.hpp"

namespace nee {

// Not every kernel has /proc/PID/task/TID/children, so each process is asked for its parent.
std::vector<pid_t> process_tree(pid_t root)
{
	std::map<pid_t, std::vector<pid_t>> children;
	for (const pid_t pid : list_ids("/proc")) {
		const Result<ProcessStat> stat = read_process_stat(pid);
		if (stat && pid != getpid() && pid != root)
			children[stat->parent].push_back(pid);
	}
	std::vector<pid_t> tree = {root};
	for (size_t next = 0; next < tree.size(); next++) {
		const std::vector<pid_t> &own = children[tree[next]];
		tree.insert(tree.end(), own.begin(), own.end());
	}
	return tree;
}

pid_t inner_id(pid_t tid)
{
	const Result<std::string> status = read_file(format("/proc/%d/status", tid));
	for (std::string_view rest = status ? std::string_view(*status) : ""; !rest.empty();) {
		if (const std::string_view line = take_line(rest); starts_with(line, "NSpid:"))
			return pid_t(parse_number(line.substr(line.rfind('\t') + 1)).value_or(0));
	}
	return status ? tid : 0;
}

bool may_inspect(pid_t pid)
{
	const Fd maps(open(format("/proc/%d/maps", pid).c_str(), O_RDONLY | O_CLOEXEC));
	return maps || (errno != EACCES && errno != EPERM);
}

} // namespace nee
