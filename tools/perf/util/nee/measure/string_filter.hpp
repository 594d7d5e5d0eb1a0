/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The kernel's filter cannot fault a page in, so at a system call's entry it matches no string
 * that is not resident. A filter on such strings is therefore split in two. The kernel judges the
 * hits whose strings it can read. The others, the "late" hits, come to the tool through a second
 * event, and are judged there once the call has brought their strings in.
 */
#ifndef PERF_NEE_MEASURE_STRING_FILTER_HPP
#define PERF_NEE_MEASURE_STRING_FILTER_HPP

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "nee/base/result.hpp"

struct tep_event;

namespace nee {

struct CallString;
struct Hit;

// A filter in the kernel's syntax that compares a string of a system call.
class StringFilter {
public:
	// Null if the filter names no such string. `layout` is null unless the event is a
	// tracepoint.
	static Result<std::shared_ptr<const StringFilter>> parse(const std::string &text,
								 tep_event *layout);

	// The filters of the two events. No hit passes both.
	std::string for_resident_hits() const;
	std::string for_late_hits() const;
	// Whether a late hit passes. Unset if that depends on a string that was never read.
	std::optional<bool> passes(const Hit &hit, const std::vector<CallString> *strings) const;

private:
	std::string all_are_resident() const;

	std::string text_; // with ".ustring" after each of fields_
	std::set<std::string> fields_;
	tep_event *layout_ = nullptr;
};

} // namespace nee

#endif
