// SPDX-License-Identifier: GPL-2.0
#include "nee/output/listing.hpp"

#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/output/json.hpp"

namespace nee {
namespace {

std::string full_name(const Symbol &symbol)
{
	return std::string(symbol.name) + (symbol.version.empty() ? "" : "@") +
	       std::string(symbol.version);
}

const ElfImage *debug_file_of(const CodeSource &source)
{
	return source.elf ? source.elf->debug_file() : nullptr;
}

} // namespace

std::string Listing::text() const
{
	std::string text = format("%s %s at %#" PRIx64 "-%#" PRIx64, source->kind,
				  printable(source->path).c_str(), range.start, range.end);
	if (source->elf && !source->elf->build_id().empty())
		text += ", build id " + source->elf->build_id_hex();
	if (const ElfImage *debug = debug_file_of(*source))
		text += ", names from " + printable(debug->path());
	text += "\n";

	for (const Symbol &symbol : symbols) {
		text += format("  %#18" PRIx64 " %7" PRIu64 "  ", symbol.address, symbol.size);
		text += printable(starts_with(symbol.name, "_Z") ? demangle(symbol.name)
								 : full_name(symbol)) +
			"\n";
	}
	return text;
}

std::string Listing::json() const
{
	const ElfImage *debug = debug_file_of(*source);
	const std::string origin = format(R"("environment": "%s", "image": %s)", source->kind,
					  json_string(source->path).c_str());
	std::string text =
		format(R"({"type": "image", %s, "start": "0x%)" PRIx64 R"(", "end": "0x%)" PRIx64
		       R"(", "build_id": %s, "debug_file": %s})"
		       "\n",
		       origin.c_str(), range.start, range.end,
		       json_or_null(source->elf ? source->elf->build_id_hex() : "").c_str(),
		       json_or_null(debug ? debug->path() : "").c_str());

	for (const Symbol &symbol : symbols) {
		const std::vector<std::string> plain = plain_names(symbol.name, !source->elf);
		const std::string name = full_name(symbol);
		text += format(R"({"type": "name", %s, "address": "0x%)" PRIx64
			       R"(", "size": %)" PRIu64 R"(, "symbol": %s, "name": %s})"
			       "\n",
			       origin.c_str(), symbol.address, symbol.size,
			       json_string(name).c_str(),
			       json_string(plain.empty() ? name : plain.back()).c_str());
	}
	return text;
}

} // namespace nee
