/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_ENCLAVE_ENCLAVE_STOPS_HPP
#define PERF_NEE_RECORD_ENCLAVE_ENCLAVE_STOPS_HPP

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/bridge/rewrite.h"
#include "nee/record/enclave/enclave_stopper.hpp"

namespace nee {

// The stopper's file. Samples say how much of a thread's time went to an enclave, and
// stops say where in it. So a sample takes the place of its thread's nearest stop in that
// enclave, with the host's side too: each stack is then one that the thread really had.
class EnclaveStops {
public:
	EnclaveStops() = default;
	EnclaveStops(const EnclaveStops &) = delete;
	EnclaveStops &operator=(const EnclaveStops &) = delete;
	~EnclaveStops();

	// From the stop at offset `first`. The file may still be growing.
	Status load(int file, uint64_t first);
	// Frees the room of the stops from there until `time`, and returns the offset of the next.
	static uint64_t drop_before(int file, uint64_t first, uint64_t time);
	bool loaded() const { return loaded_; }

	// Gives a sample at an asynchronous exit the host's side of its stop, until the next
	// call. Returns the enclave's, as SsaReader does; empty if there is no such stop.
	std::string_view substitute(nee_sample &sample);
	// If the samples so far repeat so few stops that they overstate what is known.
	std::optional<std::string> warning() const;

private:
	struct Entry {
		uint64_t time;
		size_t offset;
	};
	using Key = std::pair<uint32_t, uint64_t>;

	struct Thread {
		std::vector<Entry> stops; // in time
		uint64_t reach_ns = 0;	  // of each
	};

	static uint64_t reach_of(const std::vector<Entry> &stops);
	const Entry *nearest(const nee_sample &sample) const;

	bool loaded_ = false;
	std::string_view bytes_;
	std::map<Key, uint64_t> bases_; // by pid and TCS
	std::map<Key, Thread> threads_; // by tid and base
	EnclaveStop current_ = {};
	size_t stop_count_ = 0, sample_count_ = 0;
};

} // namespace nee

#endif
