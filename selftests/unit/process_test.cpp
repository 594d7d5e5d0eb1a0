// SPDX-License-Identifier: GPL-2.0
#include <csignal>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nee/target/process.hpp"

namespace nee {
namespace {

// Its mappings take long to list, and as long to free. It exits soon after it is continued.
pid_t stopped_child_with_many_mappings()
{
	constexpr size_t PAGES = 4000;
	const pid_t child = fork();
	if (child) {
		waitpid(child, nullptr, WUNTRACED);
		return child;
	}
	char *const pages =
		static_cast<char *>(mmap(nullptr, PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
	for (size_t page = 0; page < PAGES; page += 2)
		mprotect(pages + page * PAGE_BYTES, PAGE_BYTES, PROT_READ);
	raise(SIGSTOP);
	usleep(1000);
	_exit(0);
}

TEST(Process, KeepsAllItsMappingsIfItDiesWhileTheyAreRead)
{
	for (int round = 0; round < 10; round++) {
		const pid_t child = stopped_child_with_many_mappings();
		Result<Process> process = Process::open(child);
		kill(child, SIGCONT);
		const size_t count = process ? process->mappings().size() : 0;
		while (process && !process->gone())
			process->reload_mappings();
		waitpid(child, nullptr, 0);
		ASSERT_TRUE(process);
		EXPECT_EQ(process->mappings().size(), count);
	}
}

} // namespace
} // namespace nee
