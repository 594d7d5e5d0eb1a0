// SPDX-License-Identifier: GPL-2.0
// Built with -fnon-call-exceptions: a signal handler throws from the instruction that faulted.
#include <csignal>
#include <cstdio>

extern "C" __attribute__((noipa)) long load(const long *from)
{
	return from[1] + from[2];
}

int main()
{
	struct sigaction action = {};
	action.sa_handler = [](int number) { throw number; };
	action.sa_flags = SA_NODEFER;
	sigaction(SIGSEGV, &action, nullptr);

	const long values[] = {1, 2, 3};
	long sum = 0, caught = 0;
	for (int round = 0; round < 100; round++) {
		try {
			sum += load(round % 4 ? values : nullptr);
		} catch (int) {
			caught++;
		}
	}
	printf("%ld %ld\n", sum, caught);
}
