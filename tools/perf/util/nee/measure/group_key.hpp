/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The key of --by. Each of its parts is a tag and some bytes, whether a BPF program or the tool
 * builds it. A tag of zero means that the part could not be read.
 */
#ifndef PERF_NEE_MEASURE_GROUP_KEY_HPP
#define PERF_NEE_MEASURE_GROUP_KEY_HPP

#include <memory>
#include <string>
#include <vector>

#include "nee/bpf/aggregator.hpp"
#include "nee/measure/report.hpp"
#include "nee/measure/tracepoint.hpp"
#include "nee/probe/event_spec.hpp"

namespace nee {

class FunctionTable;
struct ArgumentTypes;
struct Hit;

using Key = std::vector<KeyPart>;

// Splits the argument of --by into names; an empty one has none.
Result<std::vector<std::string>> split_key(std::string_view text);

// Whether a name in --by stands for the function that was hit.
bool is_symbol_key(const std::string &name);

// Where one event finds the parts of its key, and what their types are.
class GroupKey {
public:
	// `exit` is the other end of a system call that is timed, or null.
	static Result<GroupKey> for_tracepoint(const std::vector<std::string> &names,
					       const Tracepoint &entry, const Tracepoint *exit);
	// Makes the probe's hits start with the arguments that are named, each after its tag.
	// A TaggedValue takes several values, which only key_of() can decode, so it is refused
	// if the key is built `in_kernel`.
	static Result<GroupKey> for_probe(const std::vector<std::string> &names, EventSpec &event,
					  bool in_kernel);

	const std::vector<KeySource> &sources() const { return sources_; }
	// The key of a probe's hit, as a BPF program would have made it from sources(). Without a
	// hit, only the function is known.
	Key key_of(const Hit *hit, size_t function) const;
	// `functions` is needed only if the key has one.
	Group group_of(const Key &key, const FunctionTable *functions = nullptr) const;
	Group keyless(Group::Kind kind) const;

private:
	ValueType type_of(const KeySource &source, uint64_t tag) const;

	std::vector<std::string> names_;
	std::vector<KeySource> sources_;
	std::shared_ptr<ArgumentTypes> arguments_;
};

// Marks a row that `hits` may be missing from, or are lumped into, for want of room for keys.
void mark_no_room(CountRow &row, uint64_t hits);

} // namespace nee

#endif
