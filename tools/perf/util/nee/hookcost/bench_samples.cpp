// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/bench_samples.hpp"

#include <algorithm>
#include <array>
#include <sys/stat.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr off_t MAX_FILE_BYTES = 1 << 30;
constexpr const char *HEADING = "workload,hook,state,round,ns";
constexpr const char *SEPARATORS = ",;\t";

enum Column {
	WORKLOAD,
	HOOK,
	STATE,
	ROUND,
	NS,
	COLUMNS
};

// A spreadsheet may have saved the file with another separator, or with more columns.
std::array<std::string_view, COLUMNS> fields_of(std::string_view line)
{
	std::array<std::string_view, COLUMNS> fields;
	for (std::string_view &field : fields) {
		const size_t end = line.find_first_of(SEPARATORS);
		field = trim(line.substr(0, end));
		if (field.size() > 1 && field.front() == '"' && field.back() == '"')
			field = field.substr(1, field.size() - 2);
		line.remove_prefix(end == line.npos ? line.size() : end + 1);
	}
	return fields;
}

} // namespace

Result<SampleFile> SampleFile::create(const std::string &path)
{
	SampleFile samples(NEE_TRY(PendingFile::create(path)));
	NEE_CHECK(samples.file_.write(format("%s\n", HEADING)));
	return samples;
}

Status SampleFile::add(const std::string &workload, const std::string &hook, bool attached,
		       const Rounds &rounds)
{
	for (size_t index = 0; index < rounds.size(); index++) {
		const std::string start = format("%s,%s,%s,%zu,", workload.c_str(), hook.c_str(),
						 attached ? "attached" : "detached", index + 1);
		std::string text;
		for (const uint32_t ns : rounds[index])
			text.append(start).append(std::to_string(ns)).push_back('\n');
		NEE_CHECK(file_.write(text));
	}
	return {};
}

Result<SavedBaseline> parse_baseline(std::string_view text, const std::string &workload)
{
	SavedBaseline saved = {workload, {}};
	Rounds &rounds = saved.rounds;

	consume(text, BYTE_ORDER_MARK);
	for (size_t number = 1; !text.empty(); number++) {
		const std::string line = lower_case(trim(take_saved_line(text)));
		const auto fields = fields_of(line);
		if (line.find_first_not_of(SEPARATORS) == line.npos ||
		    fields[WORKLOAD] == "workload")
			continue;
		const auto round = parse_number(fields[ROUND]), ns = parse_number(fields[NS]);
		// A line with a damaged name would pass for another workload's, and be left out.
		const bool named =
			!fields[WORKLOAD].empty() &&
			std::all_of(fields[WORKLOAD].begin(), fields[WORKLOAD].end(),
				    [](char letter) { return letter >= 'a' && letter <= 'z'; });
		if (!named || !round || !*round || *round > MAX_ROUNDS || !ns || *ns > UINT32_MAX ||
		    (fields[STATE] != "attached" && fields[STATE] != "detached"))
			return fail("line %zu is not %s, as --save writes it", number, HEADING);
		if (saved.workload.empty())
			saved.workload = fields[WORKLOAD];
		if (fields[WORKLOAD] != saved.workload || fields[STATE] != "detached")
			continue;
		rounds.resize(std::max<size_t>(rounds.size(), *round));
		rounds[*round - 1].push_back(*ns);
	}
	rounds.erase(std::remove(rounds.begin(), rounds.end(), Round()), rounds.end());
	if (rounds.size() < LEAST_ROUNDS)
		return fail("it has %zu detached rounds%s%s, and a baseline needs %zu",
			    rounds.size(), saved.workload.empty() ? "" : " of ",
			    saved.workload.c_str(), LEAST_ROUNDS);
	return saved;
}

Result<SavedBaseline> read_baseline(const std::string &path, const std::string &workload)
{
	struct stat status;
	if (!fstat(NEE_TRY(open_regular(path)).get(), &status) && status.st_size > MAX_FILE_BYTES)
		return fail("%s is larger than 1 GiB", path.c_str());
	Result<SavedBaseline> saved = parse_baseline(NEE_TRY(read_file(path)), workload);
	if (!saved)
		return fail("%s: %s", path.c_str(), saved.error().message.c_str());
	return saved;
}

} // namespace nee
