/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_LISTING_OUTPUT_HPP
#define PERF_NEE_CMD_LISTING_OUTPUT_HPP

#include <unistd.h>
#include <vector>

#include "nee/output/output_file.hpp"
#include "nee/output/writer.hpp"

namespace nee {

// Prints the rows of list, usdt or doctor to standard output.
template <typename Row>
Status print_listing(const std::vector<Row> &rows, bool json)
{
	const OutputFile output(STDOUT_FILENO, "the list");
	for (const Row &row : rows) {
		std::string lines;
		(json ? json_writer() : text_writer()).write(lines, row);
		NEE_CHECK(output.write(lines));
	}
	return {};
}

} // namespace nee

#endif
