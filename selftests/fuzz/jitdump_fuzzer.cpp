// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include <tuple>

#include "nee/image/jitdump.hpp"

namespace nee {
namespace {

using Records = std::vector<std::tuple<uint64_t, uint64_t, std::string, std::string>>;

Records read_in_steps(std::string_view input, size_t step)
{
	const Fd file = new_file();
	JitdumpReader reader;
	Records records;
	const auto visit = [&](const JitRecord &record) {
		assert(record.address + record.size >= record.address);
		assert(record.moved_from ||
		       record.first_bytes.size() ==
			       std::min(record.size, JitdumpReader::FIRST_BYTES));
		records.emplace_back(record.address, record.size, record.name, record.first_bytes);
		return Status();
	};
	for (size_t at = 0; at < input.size(); at += step) {
		append(file, input.substr(at, step));
		for (const Status &status : {reader.read(file.get(), visit), reader.check_end()}) {
			if (!status)
				check_error(status.error());
		}
	}
	return records;
}

} // namespace

// Where the writer's buffer tears a record must make no difference.
void fuzz(std::string_view input)
{
	assert(read_in_steps(input, input.size()) == read_in_steps(input, input.size() / 5 + 1));
}

} // namespace nee
