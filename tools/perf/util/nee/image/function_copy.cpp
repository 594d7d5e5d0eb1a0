// SPDX-License-Identifier: GPL-2.0
#include "nee/image/function_copy.hpp"

namespace nee {
namespace {

size_t total_bytes;

} // namespace

bool FunctionCopy::has_room(uint64_t bytes)
{
	return bytes <= MAX_TOTAL_BYTES - total_bytes;
}

std::shared_ptr<const FunctionCopy> FunctionCopy::keep(FunctionCopy copy)
{
	size_t bytes = sizeof(copy) + copy.code.size() + copy.eh_frame.size() +
		       copy.lines.size() * sizeof(Line);
	for (const std::string &file : copy.files)
		bytes += sizeof(std::string) + file.size();
	if (!has_room(bytes))
		return nullptr;
	total_bytes += bytes;
	return {new FunctionCopy(std::move(copy)), [bytes](const FunctionCopy *kept) {
			total_bytes -= bytes;
			delete kept;
		}};
}

} // namespace nee
