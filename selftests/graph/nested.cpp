// SPDX-License-Identifier: GPL-2.0
// usage: nested [WORD NUMBER]...
//
// Makes calls of known shapes, among the functions of the namespace `app`. Each WORD is one of
// SCENES, which gets the NUMBER. After "wait", it prints READY and reads more from a line.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <sstream>
#include <thread>
#include <ucontext.h>
#include <unistd.h>

#define PROBED __attribute__((noipa))

static volatile long sink;
static ucontext_t scheduler, task;

namespace app {

PROBED int leaf(int n)
{
	sink = n;
	return 2 * n;
}

PROBED double leaf(double x)
{
	sink = 0;
	return x / 2;
}

PROBED int descend(int n)
{
	const int below = n ? descend(n - 1) : leaf(5);
	sink = below;
	return below + 1;
}

PROBED int hand_on(int n)
{
	sink = n;
	return leaf(n + 1);
}

PROBED int fall(int n)
{
	if (!n)
		throw n;
	if (n > 0)
		sink = fall(n - 1);
	return n;
}

PROBED int rescue(int n)
{
	try {
		fall(n);
	} catch (int) {
		sink = leaf(n);
	}
	return n;
}

PROBED int nap(int ms)
{
	sink = usleep(1000 * ms);
	return ms;
}

PROBED int serve(const char *route, int ms)
{
	sink = leaf(ms);
	sink = nap(ms);
	return int(strlen(route));
}

PROBED int suspend(int n)
{
	sink = swapcontext(&task, &scheduler);
	return n;
}

// The compiler makes a clone of this for each constant.
static __attribute__((noinline, optimize("ipa-cp-clone"))) long scale(long n, long divisor)
{
	for (long round = 0; round < n; round++)
		sink = sink / divisor + round % divisor;
	return sink;
}

// This one has no code of its own.
static inline __attribute__((always_inline)) void tick()
{
	sink = sink + 1;
}

PROBED void ticks()
{
	tick();
	sink = 3;
}

// All of it is in one cache line.
PROBED __attribute__((aligned(64))) void spin(int n)
{
	while (n--)
		sink = n;
}

PROBED int many(int n)
{
	for (int call = 0; call < n; call++)
		sink = leaf(call);
	return n;
}

PROBED int unused(int n)
{
	sink = n;
	return n;
}

} // namespace app

static void threads(int n)
{
	std::thread first(app::descend, n), second(app::descend, n);
	first.join();
	second.join();
}

static void clones(int n)
{
	for (int round = 0; round < n; round++)
		sink = app::scale(n, 3) + app::scale(n + 1, 7);
}

// The task's stack is below this one, so its call seems to have been left.
static void coroutine(int n)
{
	static char stack[1 << 16];
	getcontext(&task);
	task.uc_stack = {stack, 0, sizeof(stack)};
	task.uc_link = &scheduler;
	makecontext(
		&task, [] { sink = app::suspend(9); }, 0);
	swapcontext(&scheduler, &task);
	sink = app::leaf(n);
	swapcontext(&scheduler, &task);
}

static void burst(int n)
{
	for (int call = 0; call < n; call++)
		sink = app::leaf(call);
}

static void storm(int n)
{
	std::thread other(burst, n);
	burst(n);
	other.join();
}

// The parent, which is the tool, cannot read meanwhile.
static void flood(int n)
{
	kill(getppid(), SIGSTOP);
	for (int call = 0; call < n; call++)
		sink = app::descend(2);
	kill(getppid(), SIGCONT);
}

static void play(const std::string &word, int n);

static void wait_for_line(int)
{
	std::cout << "READY " << getpid() << std::endl;
	for (std::string line; getline(std::cin, line); std::cout << "done" << std::endl) {
		std::istringstream words(line);
		int n = 0;
		for (std::string word; words >> word >> n;)
			play(word, n);
	}
}

static const struct {
	const char *word;
	void (*play)(int);
} SCENES[] = {
	{"descend", [](int n) { sink = app::descend(n); }},
	{"tail", [](int n) { sink = app::hand_on(n); }},
	{"rescue", [](int n) { sink = app::rescue(n); }},
	{"serve", [](int n) { sink = app::serve("/a\"\x1b\xff", n); }},
	{"half", [](int n) { sink = long(app::leaf(double(n))); }},
	{"ticks", [](int) { app::ticks(); }},
	{"idle", [](int n) { usleep(1000 * n); }},
	{"spin", app::spin},
	{"threads", threads},
	{"clones", clones},
	{"coroutine", coroutine},
	{"burst", burst},
	{"storm", storm},
	{"many", [](int n) { sink = app::many(n); }},
	{"flood", flood},
	{"wait", wait_for_line},
};

static void play(const std::string &word, int n)
{
	for (const auto &scene : SCENES) {
		if (word == scene.word)
			return scene.play(n);
	}
	abort();
}

int main(int argc, char **argv)
{
	for (int at = 1; at + 1 < argc; at += 2)
		play(argv[at], int(strtol(argv[at + 1], nullptr, 10)));
}
