// SPDX-License-Identifier: GPL-2.0
// Leaves its functions in every way but a plain return, under a fast timer whose handler calls
// them too: by exceptions, longjmp, a thread's cancellation and a stack overflow.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <map>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/time.h>
#include <unistd.h>

#define OPAQUE extern "C" __attribute__((noipa))

namespace {

long destroyed;
sigjmp_buf resumed;

struct Counted {
	~Counted() { destroyed++; }
};

} // namespace

OPAQUE long choose(unsigned which, long value)
{
	switch (which % 7) {
	case 0:
		value *= 3;
		[[fallthrough]];
	case 1:
		value ^= 5;
		[[fallthrough]];
	case 2:
		value++;
		[[fallthrough]];
	case 3:
		return value;
	case 4:
		return -value;
	case 5:
		return value >> 2;
	default:
		return 0;
	}
}

OPAQUE long dispatch(const unsigned char *program, long value)
{
	static const int DISTANCES[] = {0, int((char *)&&twice - (char *)&&next),
					int((char *)&&done - (char *)&&next)};
	goto *((char *)&&next + DISTANCES[*program++]);
next:
	value++;
twice:
	value *= 2;
	goto *((char *)&&next + DISTANCES[*program++]);
done:
	return value;
}

OPAQUE long throws(int depth)
{
	const Counted counted;
	if (!depth)
		throw std::runtime_error(std::to_string(destroyed));
	return throws(depth - 1) + 1;
}

OPAQUE void jumps(int value)
{
	siglongjmp(resumed, value);
}

OPAQUE long overflows(volatile long *above)
{
	volatile long own = *above + 1;
	return own > 0 ? overflows(&own) + own : 0;
}

OPAQUE void *waits(void *)
{
	const Counted counted;
	for (;;)
		pause();
}

OPAQUE void *overflows_thread(void *)
{
	static char stack[1 << 16];
	const stack_t alternate = {stack, 0, sizeof(stack)};
	sigaltstack(&alternate, nullptr);
	for (volatile long round = 0; round < 20; round = round + 1) {
		if (!sigsetjmp(resumed, 1))
			overflows(&round);
		destroyed++;
	}
	return nullptr;
}

void run_thread(void *(*function)(void *), bool cancel)
{
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 17);
	pthread_t thread;
	pthread_create(&thread, &small, function, nullptr);
	if (cancel)
		pthread_cancel(thread);
	pthread_join(thread, nullptr);
}

int main()
{
	struct sigaction action = {};
	action.sa_flags = SA_ONSTACK | SA_RESTART;
	action.sa_handler = [](int) { jumps(1); };
	sigaction(SIGSEGV, &action, nullptr);
	run_thread(overflows_thread, false);
	run_thread(waits, true);

	action.sa_handler = [](int number) { choose(number, 1); };
	sigaction(SIGALRM, &action, nullptr);
	const itimerval often = {{0, 200}, {0, 200}};
	setitimer(ITIMER_REAL, &often, nullptr);

	static const unsigned char PROGRAM[] = {0, 1, 0, 1, 1, 2};
	static std::map<std::string, long> seen;
	static long sum;
	for (static int round = 0; round < 2000; round++) {
		sum += choose(round, round) + dispatch(PROGRAM + round % 5, round);
		try {
			throws(round % 4);
		} catch (const std::exception &error) {
			seen[error.what()] += round;
		}
		if (!sigsetjmp(resumed, 0))
			jumps(1);
	}
	printf("%ld %ld %zu\n", sum, destroyed, seen.size());
}
