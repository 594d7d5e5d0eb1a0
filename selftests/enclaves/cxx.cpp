// SPDX-License-Identifier: GPL-2.0
// An enclave whose names are mangled, and one of whose frames is inlined.
#include "runtime/runtime.h"

namespace vault {

template <typename T>
struct Box {
	__attribute__((noipa)) static T seal(T value) { return value * 31 + 7; }
};

__attribute__((always_inline)) inline long wrap(long value)
{
	return Box<long>::seal(value) ^ 0x55;
}

__attribute__((noipa)) long store(long value)
{
	return wrap(value) >> 1;
}

} // namespace vault

long enclave_main(long ecall, void *, unsigned long *)
{
	return vault::store(ecall) + 1;
}
