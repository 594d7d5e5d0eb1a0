// SPDX-License-Identifier: GPL-2.0
#include "nee/output/json.hpp"

#include "nee/base/text.hpp"

namespace nee {

std::string json_string(std::string_view text)
{
	std::string quoted = "\"";
	while (!text.empty()) {
		const uint8_t lead = text.front();
		const size_t length = utf8_length(text);
		if (!length)
			quoted += "\\ufffd";
		else if (lead < ' ' || lead == 0x7f)
			quoted += format("\\u%04x", lead);
		else if (lead == 0xc2 && uint8_t(text[1]) < 0xa0) // controls too, to a terminal
			quoted += format("\\u%04x", uint8_t(text[1]));
		else if (lead == '"' || lead == '\\')
			quoted += {'\\', char(lead)};
		else
			quoted += text.substr(0, length);
		text.remove_prefix(length ? length : 1);
	}
	return quoted + '"';
}

} // namespace nee
