// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include <tuple>

#include "nee/image/perf_map.hpp"

namespace nee {
namespace {

using Lines = std::vector<std::tuple<uint64_t, uint64_t, std::string>>;

Lines read_in_steps(std::string_view input, size_t step)
{
	const Fd file = new_file();
	PerfMapReader reader;
	Lines lines;
	const auto visit = [&](const PerfMapLine &line) {
		assert(line.address + line.size + 1 > line.address);
		assert(!line.name.empty() && line.name.find('\n') == std::string_view::npos);
		lines.emplace_back(line.address, line.size, line.name);
	};
	for (size_t at = 0; at < input.size(); at += step) {
		append(file, input.substr(at, step));
		const Status status = reader.read(file.get(), visit, at + step >= input.size());
		assert(status);
	}
	return lines;
}

} // namespace

// Where the writer's buffer tears a line must make no difference.
void fuzz(std::string_view input)
{
	assert(read_in_steps(input, input.size()) == read_in_steps(input, input.size() / 5 + 1));
}

} // namespace nee
