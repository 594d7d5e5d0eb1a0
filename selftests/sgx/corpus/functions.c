// SPDX-License-Identifier: GPL-2.0
/* Short functions of many kinds, since a short one can start with anything. */
#include <emmintrin.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define OPAQUE	__attribute((__weak__))

#define BINARY(type, name, result)						\
	type name##_##type(type a, type b) { return result; }			\
	void name##_into_##type(type *at, type a, type b) { *at = result; }

#define CONVERT(from, to)							\
	to from##_to_##to(from a) { return a; }					\
	void from##_into_##to(to *at, from a) { *at = a; }

#define ANY(type)								\
	type global_##type;						\
	OPAQUE BINARY(type, other, a)						\
	BINARY(type, first, a) BINARY(type, second, b)				\
	BINARY(type, add, a + b) BINARY(type, subtract, a - b)			\
	BINARY(type, multiply, a * b) BINARY(type, divide, a / b)		\
	BINARY(type, negate, -a) BINARY(type, offset, global_##type + a)	\
	BINARY(type, tail, other_##type(b, a))					\
	BINARY(type, inner, other_##type(a, b) + a)				\
	type load_##type(type *from) { return *from; }				\
	void store_##type(type *to, type a) { *to = a; }			\
	void accumulate_##type(type *to, type a) { *to += a; }

#define SCALAR(type)								\
	ANY(type)								\
	BINARY(type, zero, 0) BINARY(type, one, 1) BINARY(type, tenth, a / 10)	\
	BINARY(type, least, a < b ? a : b) BINARY(type, equal, a == b)		\
	BINARY(type, magnitude, a < 0 ? -a : a)					\
	CONVERT(type, int) CONVERT(type, long) CONVERT(type, float) CONVERT(type, double) \
	type sum_##type(type *from, size_t count)				\
	{									\
		type sum = 0;							\
										\
		while (count--)							\
			sum += *from++;						\
		return sum;							\
	}

#define INTEGER(type)								\
	SCALAR(type)								\
	BINARY(type, remainder, a % b) BINARY(type, mask, a & ~b)		\
	BINARY(type, left, a << b) BINARY(type, right, a >> 3)			\
	BINARY(type, rotate, a << 5 | a >> (8 * sizeof(a) - 5))			\
	bool bit_##type(type a, int nr) { return a >> nr & 1; }

#define WORD(type)								\
	INTEGER(type)								\
	BINARY(type, leading, __builtin_clzl(a)) BINARY(type, trailing, __builtin_ctzl(a)) \
	BINARY(type, ones, __builtin_popcountl(a)) BINARY(type, swap, __builtin_bswap64(a)) \
	type fetch_add_##type(type *at, type a) { return __sync_fetch_and_add(at, a); } \
	void count_##type(type *at) { __sync_fetch_and_add(at, 1); }		\
	type exchange_##type(type *at, type a) { return __sync_lock_test_and_set(at, a); } \
	bool replace_##type(type *at, type a) { return __sync_bool_compare_and_swap(at, 0, a); }

WORD(uint8_t)
WORD(short)
WORD(int)
WORD(uint32_t)
WORD(long)
WORD(uint64_t)
INTEGER(__int128_t)
SCALAR(float)
SCALAR(double)
SCALAR(_Float64x)
ANY(__m128)
ANY(__v4si)

struct record {
	long words[8];
};

__thread int per_thread;

OPAQUE void use(void *pointer)
{
}

void nothing(void)
{
}

void trap(void)
{
	__builtin_trap();
}

void fence(void)
{
	__sync_synchronize();
}

int thread_local_value(void)
{
	return per_thread;
}

void copy(struct record *to, const struct record *from)
{
	*to = *from;
}

void clear(struct record *record)
{
	*record = (struct record){};
}

long indirect(long (**table)(long), int index)
{
	return table[index](index);
}

void large_frame(void)
{
	char buffer[100000];

	use(buffer);
}

void aligned_frame(void)
{
	_Alignas(64) char buffer[64];

	use(buffer);
}

double variadic(int count, ...)
{
	va_list arguments;
	double sum = 0;

	va_start(arguments, count);
	while (count--)
		sum += va_arg(arguments, double);
	va_end(arguments);
	return sum;
}

int choose(int which, int a)
{
	switch (which) {
	case 0:
		return a + 1;
	case 1:
		return other_int(a, a);
	case 2:
		return a * a;
	case 3:
		return -a;
	case 4:
		return a << 4;
	}
	return 0;
}
