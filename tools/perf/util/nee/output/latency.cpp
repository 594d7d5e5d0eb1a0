// SPDX-License-Identifier: GPL-2.0
#include "nee/output/latency.hpp"

#include <algorithm>
#include <cinttypes>
#include <numeric>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr double BAR_WIDTH = 40;

uint64_t total_of(const Log2Counts &buckets)
{
	return std::accumulate(buckets.begin(), buckets.end(), uint64_t(0));
}

uint64_t least_in(size_t bucket)
{
	return bucket ? 1ULL << bucket : 0;
}

uint64_t most_in(size_t bucket)
{
	return (2ULL << bucket) - 1;
}

CountRow::Extra histogram_extra(const Log2Counts &buckets)
{
	std::string json, csv;
	for (size_t bucket = 0; bucket < buckets.size(); bucket++) {
		if (!buckets[bucket])
			continue;
		json += format("%s{\"min_ns\" : %" PRIu64 ", \"max_ns\" : %" PRIu64
			       ", \"count\" : %" PRIu64 "}",
			       json.empty() ? "" : ", ", least_in(bucket), most_in(bucket),
			       buckets[bucket]);
		csv += format("%s%" PRIu64 ":%" PRIu64, csv.empty() ? "" : " ", least_in(bucket),
			      buckets[bucket]);
	}
	return {"histogram", "[" + json + "]", csv};
}

// There must be a call.
std::string bars(const Log2Counts &buckets)
{
	const double tallest = double(*std::max_element(buckets.begin(), buckets.end()));
	size_t first = 0, last = buckets.size() - 1;
	while (!buckets[first])
		first++;
	while (!buckets[last])
		last--;

	std::string text;
	for (size_t bucket = first; bucket <= last; bucket++) {
		const uint64_t count = buckets[bucket];
		const size_t width = std::max<size_t>(BAR_WIDTH * double(count) / tallest, !!count);
		text += format("%18s - %-7s %12" PRIu64 " |%-*s|\n",
			       duration_text(least_in(bucket)).c_str(),
			       duration_text(most_in(bucket)).c_str(), count, int(BAR_WIDTH),
			       std::string(width, '#').c_str());
	}
	return text;
}

} // namespace

Latency Latency::of(const Histogram &histogram)
{
	return {histogram.percentile(50), histogram.percentile(90),   histogram.percentile(99),
		histogram.max(),	  uint64_t(histogram.mean()), histogram.log2_counts()};
}

void add_latency(CountRow &row, const Latency &latency)
{
	const bool any = total_of(latency.buckets);
	const std::pair<const char *, uint64_t> figures[] = {{"p50", latency.p50},
							     {"p90", latency.p90},
							     {"p99", latency.p99},
							     {"max", latency.max},
							     {"mean", latency.mean}};
	std::string line;
	for (const auto &[name, ns] : figures) {
		row.add_number(format("%s_ns", name), any ? std::optional(ns) : std::nullopt);
		line += format("   %s %s", name, duration_text(ns).c_str());
	}
	row.extras.push_back(histogram_extra(latency.buckets));
	if (any)
		row.details += "\n        " + line + "\n\n" + bars(latency.buckets) + "\n";
}

std::string duration_text(uint64_t ns)
{
	if (ns < 1000)
		return format("%" PRIu64 " ns", ns);
	constexpr const char *UNITS[] = {"us", "ms", "s"};
	double value = double(ns) / 1000;
	size_t unit = 0;
	for (; value >= 999.5 && unit + 1 < std::size(UNITS); unit++)
		value /= 1000;
	return format("%.*f %s", (value < 9.995) + (value < 99.95), value, UNITS[unit]);
}

} // namespace nee
