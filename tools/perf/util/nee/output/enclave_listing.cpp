// SPDX-License-Identifier: GPL-2.0
#include "nee/output/enclave_listing.hpp"

#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/output/json.hpp"

namespace nee {

std::string EnclaveListing::text() const
{
	std::string text = format("%s enclave at %#" PRIx64 ", %" PRIu64 " KiB",
				  enclave.mode_name(), enclave.start, enclave.size() >> 10);

	if (enclave.threads)
		text += format(", %" PRIu64 " thread%s", enclave.threads,
			       enclave.threads == 1 ? "" : "s");
	text += "\n";
	for (const std::string &image : images)
		text += "  holds " + printable(image) + "\n";
	return text;
}

std::string EnclaveListing::json() const
{
	std::string paths;

	for (const std::string &image : images)
		paths += (paths.empty() ? "" : ", ") + json_string(image);
	return format(R"({"type": "enclave", "base": "0x%)" PRIx64 R"(", "size": %)" PRIu64
		      R"(, "threads": %s, "mode": "%s", "images": [%s]})"
		      "\n",
		      enclave.start, enclave.size(),
		      enclave.threads ? std::to_string(enclave.threads).c_str() : "null",
		      enclave.mode_name(), paths.c_str());
}

} // namespace nee
