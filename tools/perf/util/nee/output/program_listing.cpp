// SPDX-License-Identifier: GPL-2.0
#include "nee/output/program_listing.hpp"

#include "nee/base/text.hpp"
#include "nee/output/json.hpp"

namespace nee {

std::string ProgramListing::text() const
{
	std::string text =
		format("%u: %s, %s, tag %s\n", program.id,
		       program.name.empty() ? "(no name)" : printable(program.name).c_str(),
		       program.type.c_str(), program.tag.c_str());
	text += format("    %u verifier steps, %u bytes translated, ", program.verifier_steps,
		       program.translated_bytes);
	text += program.jit_bytes ? format("%u bytes of JIT code\n", program.jit_bytes)
				  : "interpreted\n";
	for (const std::string &point : attach_points)
		text += "    on " + printable(point) + "\n";
	return attach_points.empty() ? text + "    no attach point was found\n" : text;
}

std::string ProgramListing::json() const
{
	std::string points;
	for (const std::string &point : attach_points)
		points += (points.empty() ? "" : ", ") + json_string(point);
	return format(R"({"id": %u, "name": %s, "type": %s, "tag": "%s", "verifier_steps": %u, )"
		      R"("translated_bytes": %u, "jit_bytes": %u, "attach_points": [%s]})"
		      "\n",
		      program.id, json_string(program.name).c_str(),
		      json_string(program.type).c_str(), program.tag.c_str(),
		      program.verifier_steps, program.translated_bytes, program.jit_bytes,
		      points.c_str());
}

} // namespace nee
