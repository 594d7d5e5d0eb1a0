/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_OUTPUT_TEXT_REPORT_HPP
#define PERF_NEE_OUTPUT_TEXT_REPORT_HPP

#include <string>

#include "nee/measure/report.hpp"

namespace nee {

// The part of the text format that lays out counts, as perf stat does, with histograms under them.
void write_text_report(std::string &out, const Report &report);

} // namespace nee

#endif
