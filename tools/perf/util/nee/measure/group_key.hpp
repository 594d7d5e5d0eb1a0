/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_MEASURE_GROUP_KEY_HPP
#define PERF_NEE_MEASURE_GROUP_KEY_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/bpf/aggregator.hpp"
#include "nee/measure/tracepoint.hpp"
#include "nee/probe/event_spec.hpp"
#include "nee/probe/hit_layout.hpp"

namespace nee {

// The names in --by, which may be empty.
Result<std::vector<std::string>> split_key(std::string_view text);

// What those names mean for one event.
class GroupKey {
public:
	// `exit` is the other end of a system call that is timed, or null.
	static Result<GroupKey> for_tracepoint(const std::vector<std::string> &names,
					       const Tracepoint &entry, const Tracepoint *exit);
	// Has the probe's sites give the arguments that are named to its programs.
	static Result<GroupKey> for_probe(const std::vector<std::string> &names, EventSpec &event);

	const std::vector<KeySource> &sources() const { return sources_; }
	// The value points into `part`.
	std::pair<Field, Value> decode(size_t index, const KeyPart &part) const;

private:
	std::vector<KeySource> sources_;
	// An argument's type can differ from site to site, so its tag is an index into this.
	std::shared_ptr<std::vector<ValueType>> site_types_;
};

} // namespace nee

#endif
