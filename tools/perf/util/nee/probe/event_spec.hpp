/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The syntax of -e. Probes and enclave events are parsed here; perf's own events are only cut out
 * of the list, for perf to parse.
 */
#ifndef PERF_NEE_PROBE_EVENT_SPEC_HPP
#define PERF_NEE_PROBE_EVENT_SPEC_HPP

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/base/result.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// NAME[@IMAGE][+OFFSET][%return], 0xADDR[@IMAGE], or for USDT PROVIDER:NAME[@IMAGE].
struct ProbeSpec {
	std::string name;
	bool literal = false; // it was quoted, and so is no glob
	std::string image;
	uint64_t offset = 0;
	std::optional<uint64_t> address;
	bool at_return = false;
	bool usdt = false;	// and the name is PROVIDER:NAME
	bool at_offset = false; // +OFFSET was given, even +0, so it counts an instruction
};

// What a subcommand needs of a probe's hits.
enum class Detail {
	Count,
	Values, // a struct lwfp_hit with the site's operands, or with what was fetched
	Calls	// the same at a function's entry and at its exits, with what pairs the two
};

// The enclave:NAME events.
enum class EnclaveCount {
	Ecalls,
	Exits,
	AsyncExits,
	EpcFaults,
	EpcEvictions
};

struct Scope;

// One probe or enclave event, or a run of perf's own events that is left for perf to parse.
struct EventSpec {
	std::string text; // as typed
	std::optional<ProbeSpec> probe;
	std::string filter; // as typed; for a probe, known to compile
	std::optional<EnclaveCount> enclave = std::nullopt;
	bool by_default = false; // not asked for, so it is left out if the target has no enclave
	std::string fetch = {};
	Detail detail{Detail::Count};
	Yield yield{Yield::Total};
	SampleShape sample = {};  // for Yield::Recording
	bool by_function = false; // its sites and its marks are told apart by function
	bool with_values = false; // for Detail::Calls: arguments and results follow the rest
	std::vector<HitProgram> programs = {};
	// The values that a site's hits start with, for those programs. It may refuse the site.
	std::function<Result<Operands>(const Scope &, const Operands &fetched)> program_values = {};
	bool tallied = false; // by --by or --latency, so that no program may drop its hits
	bool listed = true;   // false if it has no row, and exists only to run its programs
};

// Splits the argument of one -e.
Result<std::vector<EventSpec>> parse_event_list(std::string_view text);

} // namespace nee

#endif
