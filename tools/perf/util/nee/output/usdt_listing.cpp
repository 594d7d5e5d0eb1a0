// SPDX-License-Identifier: GPL-2.0
#include "nee/output/usdt_listing.hpp"

#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/image/usdt_arguments.hpp"
#include "nee/output/json.hpp"

namespace nee {
namespace {

std::string hex(uint64_t address)
{
	return format("0x%" PRIx64, address);
}

} // namespace

std::string UsdtListing::heading() const
{
	return format("%s %s\n", unit.source->kind, printable(unit.source->path).c_str());
}

std::string UsdtListing::text() const
{
	std::string text =
		"  usdt:" + printable(note.full_name) + " at " + hex(note.address + unit.bias);
	if (note.semaphore)
		text += ", semaphore at " + hex(note.semaphore + unit.bias);
	if (semaphore_count)
		text += format(" is %u", *semaphore_count);
	text += "\n";

	const std::vector<std::string_view> written = split_usdt_arguments(note.arguments);
	for (size_t index = 0; index < operands.size(); index++) {
		const Operand &operand = operands[index];
		text += format("      %-5s %-3s  %s", operand.name.c_str(),
			       operand.type.name.c_str(), printable(written[index]).c_str());
		if (!operand.problem.empty())
			text += "  (cannot be read: " + printable(operand.problem) + ")";
		text += "\n";
	}
	return text;
}

std::string UsdtListing::json() const
{
	const std::vector<std::string_view> written = split_usdt_arguments(note.arguments);
	std::string arguments;
	for (size_t index = 0; index < operands.size(); index++) {
		const Operand &operand = operands[index];
		arguments += format(R"(%s{"name": "%s", "type": %s, "operand": %s, "problem": %s})",
				    index ? ", " : "", operand.name.c_str(),
				    json_or_null(operand.type.name).c_str(),
				    json_string(written[index]).c_str(),
				    json_or_null(operand.problem).c_str());
	}
	return format(
		R"({"environment": "%s", "image": %s, "provider": %s, "name": %s, "address": "%s", )"
		R"("semaphore": %s, "semaphore_count": %s, "args": [%s]})"
		"\n",
		unit.source->kind, json_string(unit.source->path).c_str(),
		json_string(note.provider).c_str(), json_string(note.name).c_str(),
		hex(note.address + unit.bias).c_str(),
		json_or_null(note.semaphore ? hex(note.semaphore + unit.bias) : "").c_str(),
		semaphore_count ? std::to_string(*semaphore_count).c_str() : "null",
		arguments.c_str());
}

} // namespace nee
