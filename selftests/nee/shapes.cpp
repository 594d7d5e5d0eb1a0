// SPDX-License-Identifier: GPL-2.0
// A library with the kinds of name that C++ makes.

#define KEPT __attribute__((noinline, used))

namespace {
volatile int sink;
}

namespace shapes {

struct Size {};

KEPT void area(int side)
{
	sink = side;
}

KEPT void area(int width, int height)
{
	sink = width * height;
}

template <typename T>
KEPT void scale(T factor)
{
	sink = sink * factor;
}

KEPT void operator+(Size, int margin)
{
	sink = sink + margin;
}

} // namespace shapes

extern "C" void exercise(int round)
{
	shapes::area(round);
	shapes::area(round, round);
	shapes::scale<int>(round);
	shapes::scale<long>(round);
	shapes::Size() + round;
}
