/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_READ_VALUES_HPP
#define PERF_NEE_ENV_READ_VALUES_HPP

#include <cstring>
#include <optional>
#include <string>

#include "nee/target/process.hpp"

namespace nee {

// Nothing if the bytes are too few.
template <typename T>
std::optional<T> value_in(std::string_view bytes, uint64_t offset = 0)
{
	T value;
	if (offset > bytes.size() || bytes.size() - offset < sizeof(T))
		return std::nullopt;
	memcpy(&value, bytes.data() + offset, sizeof(T));
	return value;
}

template <typename T>
std::optional<T> value_at(const Process &process, uint64_t address)
{
	return value_in<T>(process.read({address, address + sizeof(T)}));
}

// Zero if it cannot be read.
inline uint64_t word_at(const Process &process, uint64_t address)
{
	return value_at<uint64_t>(process, address).value_or(0);
}

// The start of a C string; empty if it cannot be read.
inline std::string string_at(const Process &process, uint64_t address)
{
	constexpr uint64_t MAX_BYTES = 128;
	const std::string bytes = process.read({address, address + MAX_BYTES});
	return bytes.substr(0, bytes.find('\0'));
}

} // namespace nee

#endif
