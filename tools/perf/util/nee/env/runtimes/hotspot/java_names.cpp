// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/java_names.hpp"

#include <algorithm>

#include "nee/base/text.hpp"

namespace nee {
namespace {

std::string class_name(std::string_view internal)
{
	std::string name(internal);
	std::replace(name.begin(), name.end(), '/', '.');
	// A hidden class, such as a lambda's, ends in its address.
	if (const size_t suffix = name.rfind("+0x"); suffix != std::string::npos)
		name[suffix] = '/';
	return name;
}

// Removes the first type of a descriptor, and returns it as the source spells it.
std::string take_type(std::string_view &text)
{
	constexpr std::string_view LETTERS = "BCDFIJSZV";
	constexpr const char *PRIMITIVES[] = {"byte", "char",  "double",  "float", "int",
					      "long", "short", "boolean", "void"};
	std::string brackets;
	while (consume(text, "["))
		brackets += "[]";
	if (consume(text, "L")) {
		const std::string_view name = text.substr(0, text.find(';'));
		text.remove_prefix(std::min(name.size() + 1, text.size()));
		return class_name(name) + brackets;
	}
	if (text.empty())
		return "?";
	const size_t index = LETTERS.find(text.front());
	text.remove_prefix(1);
	return (index < LETTERS.size() ? PRIMITIVES[index] : "?") + brackets;
}

} // namespace

std::string java_method_name(std::string_view holder, std::string_view name,
			     std::string_view descriptor)
{
	std::string parameters;
	consume(descriptor, "(");
	while (!descriptor.empty() && !consume(descriptor, ")"))
		parameters += (parameters.empty() ? "" : ", ") + take_type(descriptor);
	return take_type(descriptor) + " " + class_name(holder) + "." + std::string(name) + "(" +
	       parameters + ")";
}

} // namespace nee
