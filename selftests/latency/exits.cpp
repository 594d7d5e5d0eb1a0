// SPDX-License-Identifier: GPL-2.0
// Calls a function of each shape, and prints how often it was called and returned,
// and the sum of its results.
#include <cstdio>
#include <cstdlib>

#define SHAPE extern "C" __attribute__((noinline)) long

extern "C" long elsewhere(long), shape_one_instruction(long), shape_conditional_tail_call(long),
	shape_data_between_code(long), shape_loop_to_entry(long), shape_jump_in_or_out(long),
	hidden_exit(long);

static volatile long sink;
static long (*volatile pointer)(long) = elsewhere;

static __attribute__((noinline, cold)) void rarely(long n)
{
	sink = n;
}

static __attribute__((noinline)) void throw_if(bool condition)
{
	if (condition)
		throw 1;
}

SHAPE shape_several_returns(long n)
{
	if (n % 3 == 0)
		return 0;
	if (n % 3 == 1)
		return elsewhere(n) * 5;
	return elsewhere(elsewhere(n)) - n;
}

SHAPE shape_cold_part(long n)
{
	if (n % 7 == 0) {
		rarely(n);
		rarely(-n);
		return sink;
	}
	if (n < 0)
		abort();
	return n + 1;
}

SHAPE shape_jump_table(long n)
{
	switch (n % 9) {
	case 0:
		return elsewhere(n);
	case 1:
		return n * n;
	case 2:
		sink = n;
		return 2;
	case 3:
		return pointer(n) + 3;
	case 4:
		rarely(n);
		return 4;
	case 5:
		return n ^ 55;
	case 7:
		return pointer(-n);
	default:
		return -1;
	}
}

SHAPE shape_computed_goto(long n)
{
	static void *const labels[] = {&&stop, &&halve, &&leave, &&count_down};

	goto *labels[n & 3];
halve:
	n /= 2;
	goto *labels[n & 3];
count_down:
	sink = --n;
	goto *labels[n & 3];
leave:
	return elsewhere(n);
stop:
	return n;
}

SHAPE shape_tail_call(long n)
{
	return elsewhere(n + 1);
}

SHAPE shape_tail_call_by_pointer(long n)
{
	return pointer(n + 2);
}

SHAPE shape_tail_call_to_library(long n)
{
	return strtol(n & 1 ? "12" : "345", nullptr, 10);
}

SHAPE shape_catches(long n)
{
	try {
		throw_if(n % 10 == 0);
	} catch (int) {
		return -n;
	}
	return n;
}

SHAPE shape_throws(long n)
{
	if (n % 20 == 0)
		throw 2;
	return n;
}

static void exercise(const char *name, long (*volatile function)(long))
{
	static long calls = 100;
	long returns = 0, sum = 0;

	calls++;
	for (long n = 0; n < calls; n++) {
		try {
			const long result = function(n);
			sum += function == shape_one_instruction ? 0 : result;
			returns++;
		} catch (int) {
		}
	}
	printf("%s %ld %ld %ld\n", name, calls, returns, sum);
}

#define EXERCISE(function) exercise(#function, function)

int main()
{
	EXERCISE(shape_several_returns);
	EXERCISE(shape_cold_part);
	EXERCISE(shape_jump_table);
	EXERCISE(shape_computed_goto);
	EXERCISE(shape_tail_call);
	EXERCISE(shape_tail_call_by_pointer);
	EXERCISE(shape_tail_call_to_library);
	EXERCISE(shape_catches);
	EXERCISE(shape_throws);
	EXERCISE(shape_one_instruction);
	EXERCISE(shape_conditional_tail_call);
	EXERCISE(shape_data_between_code);
	EXERCISE(shape_loop_to_entry);
	EXERCISE(shape_jump_in_or_out);
	EXERCISE(hidden_exit);
	return 0;
}
