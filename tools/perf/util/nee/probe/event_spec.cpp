// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/event_spec.hpp"

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;
constexpr std::string_view RETURN_SUFFIX = "%return";

bool has_prefix(std::string_view text, std::string_view prefix)
{
	return lower_case(trim(text).substr(0, prefix.size())) == prefix;
}

bool is_probe(std::string_view text)
{
	return has_prefix(text, "elwfp:") || has_prefix(text, "lwfp:");
}

bool is_usdt(std::string_view text)
{
	return has_prefix(text, "usdt:") || has_prefix(text, "sdt_") || has_prefix(text, "%sdt_");
}

bool is_enclave(std::string_view text)
{
	return has_prefix(text, "enclave:");
}

Status add_enclave_events(const std::string &text, std::vector<EventSpec> &events)
{
	// In the order of EnclaveCount.
	constexpr const char *NAMES[] = {"enclave:ecalls", "enclave:exits", "enclave:async-exits",
					 "enclave:epc-faults", "enclave:epc-evictions"};
	const bool all = lower_case(text) == "enclave:*";
	const size_t before = events.size();
	std::string known;

	for (size_t index = 0; index < std::size(NAMES); index++) {
		if (all || lower_case(text) == NAMES[index])
			events.push_back(
				{all ? NAMES[index] : text, std::nullopt, {}, EnclaveCount(index)});
		known += format("%s, ", NAMES[index]);
	}
	if (events.size() == before)
		return fail("%s: no such event; there are %sor enclave:* for all", text.c_str(),
			    known.c_str());
	return {};
}

// perf's own events hold commas of their own, so they run up to the next of ours.
size_t end_of_event(std::string_view text)
{
	const bool ours = is_probe(text) || is_usdt(text) || is_enclave(text);
	bool quoted = false;
	for (size_t at = 0; at < text.size(); at++) {
		const std::string_view rest = text.substr(at + 1);
		if (quoted && text[at] == '\\')
			at++;
		else if (text[at] == '"')
			quoted = !quoted;
		else if (text[at] == ',' && !quoted &&
			 (ours || is_probe(rest) || is_usdt(rest) || is_enclave(rest)))
			return at;
	}
	return text.size();
}

// Removes a quoted name from the text, whose opening quote has gone already.
Result<std::string> take_quoted(std::string_view &text)
{
	std::string name;
	while (!consume(text, "\"")) {
		if (starts_with(text, "\\\"") || starts_with(text, "\\\\"))
			text.remove_prefix(1);
		if (text.empty())
			return fail("the closing quote is missing");
		name += text.front();
		text.remove_prefix(1);
	}
	return name;
}

// In total@shop.rb:4 and main@cli.py, the source file is part of the function's name.
bool is_source_file(std::string_view place)
{
	const std::string_view file = trim(place.substr(0, place.find(':')));
	return ends_with(file, ".rb") || ends_with(file, ".py");
}

Result<ProbeSpec> parse_probe(std::string_view text)
{
	ProbeSpec probe;
	text = trim(text.substr(text.find(':') + 1));
	probe.literal = consume(text, "\"");
	if (probe.literal)
		probe.name = NEE_TRY(take_quoted(text));

	probe.at_return = ends_with(lower_case(text), RETURN_SUFFIX);
	if (probe.at_return)
		text.remove_suffix(RETURN_SUFFIX.size());
	if (const size_t plus = text.rfind('+'); plus != NOWHERE) {
		const std::string_view digits = trim(text.substr(plus + 1));
		if (const auto offset = parse_number(digits)) {
			probe.offset = *offset;
			probe.at_offset = true;
			text = text.substr(0, plus);
		} else if (!digits.empty() && isdigit(uint8_t(digits[0])) &&
			   !contains(digits, ".")) {
			return fail("the offset must be decimal, or hexadecimal after 0x");
		}
	}
	if (const size_t at = text.find('@');
	    at != NOWHERE && !is_source_file(text.substr(at + 1))) {
		probe.image = trim(text.substr(at + 1));
		text = text.substr(0, at);
		if (probe.image.empty())
			return fail("an image must follow the @");
	}

	text = trim(text);
	if (probe.at_return && probe.offset)
		return fail("+OFFSET and %%return cannot be used together");
	if (probe.literal && !text.empty())
		return fail("only @IMAGE, +OFFSET and %%return can follow a quoted name");
	if (!probe.literal && has_prefix(text, "0x")) {
		probe.address = parse_hex(text);
		if (!probe.address)
			return fail("that is not a 64-bit hexadecimal address");
		if (probe.offset || probe.at_return)
			return fail("an address takes no +OFFSET or %%return");
		return probe;
	}
	if (!probe.literal)
		probe.name = text;
	if (probe.name.empty())
		return fail("a name or an address must follow the colon");
	if (!probe.literal && contains(text, "(") && !contains(text, ")"))
		return fail("a comma ends the event; put the name in double quotes");
	return probe;
}

Result<ProbeSpec> parse_usdt(std::string_view text)
{
	ProbeSpec probe;
	probe.usdt = true;
	text = text.substr(text.find_first_of(":_") + 1);
	if (const size_t at = text.find('@'); at != NOWHERE) {
		probe.image = trim(text.substr(at + 1));
		text = text.substr(0, at);
		if (probe.image.empty())
			return fail("an image must follow the @");
	}
	const size_t colon = text.find(':');
	const std::string_view provider = trim(text.substr(0, colon));
	const std::string_view name = colon == NOWHERE ? "" : trim(text.substr(colon + 1));
	if (provider.empty() || name.empty() || contains(name, ":"))
		return fail(
			"expected usdt:PROVIDER:NAME; * stands for any, and perf nee usdt lists them");
	probe.name = std::string(provider) + ":" + std::string(name);
	return probe;
}

} // namespace

Result<std::vector<EventSpec>> parse_event_list(std::string_view text)
{
	std::vector<EventSpec> events;
	do {
		const size_t end = end_of_event(text);
		EventSpec event{std::string(trim(text.substr(0, end))), std::nullopt, {}};
		text.remove_prefix(end);
		if (event.text.empty())
			return fail("-e has an empty event");
		if (starts_with(event.text, "{") && !contains(event.text, "}"))
			return fail("%s: a group must end with }, and cannot hold a probe",
				    event.text.c_str());
		if (is_enclave(event.text)) {
			NEE_CHECK(add_enclave_events(event.text, events));
			continue;
		}
		if (is_probe(event.text) || is_usdt(event.text)) {
			const Result<ProbeSpec> probe = is_usdt(event.text)
								? parse_usdt(event.text)
								: parse_probe(event.text);
			if (!probe)
				return fail("%s: %s", event.text.c_str(),
					    probe.error().message.c_str());
			event.probe = *probe;
		}
		events.push_back(std::move(event));
	} while (consume(text, ","));
	return events;
}

} // namespace nee
