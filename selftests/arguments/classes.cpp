// SPDX-License-Identifier: GPL-2.0
// What the C++ ABI adds: hidden parameters, and classes that are passed by reference.
#include "probed.h"

namespace classes {

volatile long sink;

enum class Level : unsigned char {
	High = 200
};

struct Base {
	int id;
};

struct Derived : Base {
	Derived(int id, int extra) : Base{id}, extra(extra) {}
	int extra;
};

struct Owner {
	~Owner() { sink = held; }
	long held;
};

struct Empty {};

struct Account {
	int probed_method(int amount) const;
	int balance;
};

PROBED int Account::probed_method(int amount) const
{
	return balance + amount;
}

PROBED Level probed_reference(const int &number, Level level)
{
	sink = number;
	return level;
}

PROBED Derived probed_trivial(Derived derived, Empty, int after)
{
	return {derived.extra, after};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): how a copy is passed is under test
PROBED Owner probed_nontrivial(int before, Owner owner, int after)
{
	return {before + owner.held + after};
}

template <typename... Numbers>
PROBED double probed_pack(Numbers... numbers)
{
	return (numbers + ...);
}

} // namespace classes

extern "C" void exercise()
{
	using namespace classes;

	Account{100}.probed_method(-30);
	probed_reference(5, Level::High);
	probed_trivial({1, 2}, {}, 3);
	probed_nontrivial(4, {5}, 6);
	sink = probed_pack(7, 0.5);
}
