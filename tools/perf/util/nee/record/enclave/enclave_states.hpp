/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_ENCLAVE_ENCLAVE_STATES_HPP
#define PERF_NEE_RECORD_ENCLAVE_ENCLAVE_STATES_HPP

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "nee/bridge/enclave_states.h"
#include "nee/bridge/rewrite.h"
#include "nee/image/dwarf/unwind.hpp"
#include "nee/record/enclave/enclave_stops.hpp"

namespace nee {

// A thread's place in one SSA frame.
struct EnclaveFrame {
	Frame frame{};
	StackDump stack;
	// Those that its runtime has switched from, as for a system call.
	std::vector<StackDump> other_stacks = {};
};

// Finds the enclave's side of each sample that was taken at an asynchronous exit.
// The kernel writes it later, before the thread runs again, and perhaps to another
// ring. So the whole recording is indexed first, with the times at which records
// were lost: no sample is joined to a state across one of those.
class EnclaveStates {
public:
	// In the order of the file. A state's bytes must outlive this.
	void note(const nee_ring_record &record);
	void finish_index();
	// In place of note() and finish_index(), if the enclave was sampled by stopping it.
	Status load_stops(int file, uint64_t first) { return stops_.load(file, first); }

	// The frames of the sample's thread, innermost first; none if it was in no
	// enclave, or they are unknown. With a stop, the host's side is replaced too. A precise
	// sample's registers are given the address that they go with.
	std::vector<EnclaveFrame> frames_of(nee_sample &sample);
	std::vector<std::string> warnings() const;

private:
	struct State {
		uint64_t time;
		uint64_t exit_pointer;
		std::string_view bytes;
	};

	struct Ring {
		uint64_t last_time = 0;
		uint64_t losses_told = 0;
		uint64_t losses_in_all = 0;
	};

	bool lost_within(uint64_t start, uint64_t end) const;
	std::vector<EnclaveFrame> frames_of_stop(nee_sample &sample);

	EnclaveStops stops_;
	std::unordered_map<uint32_t, std::vector<State>> threads_;
	std::unordered_map<uint32_t, Ring> rings_;
	std::vector<Range> gaps_; // in time; once indexed, in order and apart
	std::set<uint64_t> exit_pointers_;
	arch::RegisterValues at_exit_{}; // the host's, for the last precise sample
	bool indexed_ = false;
	uint64_t unjoined_ = 0;
};

} // namespace nee

#endif
