// SPDX-License-Identifier: GPL-2.0
#include "nee/env/runtimes/hotspot/java_names.hpp"

#include <algorithm>

#include "nee/base/text.hpp"

namespace nee {
namespace {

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
		return java_class_name(name) + brackets;
	}
	if (text.empty())
		return "?";
	const size_t index = LETTERS.find(text.front());
	text.remove_prefix(1);
	return (index < LETTERS.size() ? PRIMITIVES[index] : "?") + brackets;
}

} // namespace

std::string java_class_name(std::string_view internal)
{
	std::string name(internal);
	std::replace(name.begin(), name.end(), '/', '.');
	// A hidden class, such as a lambda's, ends in its address.
	if (const size_t suffix = name.rfind("+0x"); suffix != std::string::npos)
		name[suffix] = '/';
	return name;
}

std::vector<std::string> java_parameter_types(std::string_view descriptor)
{
	std::vector<std::string> types;
	consume(descriptor, "(");
	while (!descriptor.empty() && descriptor.front() != ')')
		types.push_back(take_type(descriptor));
	return types;
}

std::string java_result_type(std::string_view descriptor)
{
	descriptor.remove_prefix(descriptor.find(')') + 1);
	return take_type(descriptor);
}

std::string java_method_name(std::string_view holder, std::string_view name,
			     std::string_view descriptor)
{
	std::string parameters;
	for (const std::string &type : java_parameter_types(descriptor))
		parameters += (parameters.empty() ? "" : ", ") + type;
	return java_result_type(descriptor) + " " + java_class_name(holder) + "." +
	       std::string(name) + "(" + parameters + ")";
}

} // namespace nee
