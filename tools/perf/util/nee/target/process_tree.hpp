/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_TARGET_PROCESS_TREE_HPP
#define PERF_NEE_TARGET_PROCESS_TREE_HPP

#include <sys/types.h>
#include <vector>

namespace nee {

// `root` and its descendants, each parent before its children. The tool and its own
// descendants are left out, since the target may be the shell that started the tool.
std::vector<pid_t> process_tree(pid_t root);

// A thread's id in its own namespace; zero if it has gone.
pid_t inner_id(pid_t tid);

// False if the kernel denies us the process: it is another user's, or is not dumpable.
bool may_inspect(pid_t pid);

} // namespace nee

#endif
