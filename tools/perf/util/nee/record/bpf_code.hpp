/* SPDX-License-Identifier: GPL-2.0 */
/* Which BPF code is at each kernel address, as a recording goes on. */
#ifndef PERF_NEE_RECORD_BPF_CODE_HPP
#define PERF_NEE_RECORD_BPF_CODE_HPP

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "nee/bridge/rewrite.h"

namespace nee {

struct RecordedProgram {
	uint32_t id; // zero for a trampoline or a dispatcher
	std::string name;
};

struct BpfFunction {
	std::string symbol;
	uint32_t size;
	bool size_is_a_guess;
	size_t program; // an index

	// Without the tag.
	std::string name() const;
};

// Tracks KSYMBOL records, and keeps their symbols from overlapping. perf takes each trampoline
// that predates the recording for a whole page, and would give its name to the programs that
// share that page.
class BpfCode {
public:
	// Takes the records that go into the copy, in place of those given to on_symbol().
	using Writer = std::function<void(const nee_bpf_symbol &)>;

	explicit BpfCode(Writer write) : write_(std::move(write)) {}

	void on_symbol(nee_bpf_symbol symbol);
	// A load follows the symbols of its functions, of which the first is the main one.
	void on_load(uint32_t tid, uint32_t id);

	const BpfFunction *find(uint64_t address) const;
	const std::vector<RecordedProgram> &programs() const { return programs_; }

private:
	void make_room(nee_bpf_symbol &symbol);

	Writer write_;
	std::map<uint64_t, BpfFunction> functions_;
	std::vector<RecordedProgram> programs_;
	std::map<uint32_t, size_t> loading_; // each thread's program
};

} // namespace nee

#endif
