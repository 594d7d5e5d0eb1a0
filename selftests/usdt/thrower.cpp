// SPDX-License-Identifier: GPL-2.0
// Throws and catches, and prints the arguments that libstdc++'s probes should have.
#include <cstdio>
#include <stdexcept>
#include <typeinfo>

int main()
{
	for (int round = 0; round < 7; round++) {
		try {
			throw std::runtime_error("expected");
		} catch (const std::runtime_error &error) {
			printf("%p %p\n", static_cast<const void *>(&error),
			       static_cast<const void *>(&typeid(error)));
		}
	}
	return 0;
}
