/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_SGX_ENCLAVE_THREADS_HPP
#define PERF_NEE_ENV_SGX_ENCLAVE_THREADS_HPP

#include <linux/lwfp.h>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nee/arch/x86_64/enclave_abi.hpp"
#include "nee/base/system.hpp"
#include "nee/image/elf.hpp"

// A debug enclave's threads, read through /proc/PID/mem. The enclave's owner chooses
// every value, and each is used only as an address to read from.

namespace nee {

// What we need of a thread control structure. The offsets are from the enclave's base.
struct Tcs {
	uint64_t ssa_offset;
	uint32_t frames_in_use;
	uint32_t frames;
	uint64_t entry_offset;

	static Range fields_at(uint64_t address);
	static std::optional<Tcs> parse(std::string_view fields);
	// Where the enclave that holds a TCS can start, highest first. The driver does not say.
	std::vector<uint64_t> possible_bases(uint64_t address) const;
};

// Reads the state of threads that are stopped at an asynchronous exit, in one process.
class SsaReader {
public:
	struct State {
		uint64_t base;
		// As LWFP gives them: a struct lwfp_enclave_state and a stack for
		// each SSA frame, innermost first, and before that for its other stacks.
		std::string frames;
	};

	// `memory` is /proc/PID/mem.
	explicit SsaReader(Fd memory) : memory_(std::move(memory)) {}

	// Nothing for a production enclave, or if the thread was in none after all.
	std::optional<State> read_state(const uint64_t *host_regs, uint64_t most_stack);
	// As much as can be read, of the enclave or of the host.
	std::string read(const Range &range) const;

private:
	struct Layout {
		uint64_t base;
		uint64_t frame_size;
	};
	using Saved = arch::EnclaveSaveArea;

	std::vector<Saved> read_frames(const Tcs &tcs, const Layout &layout,
				       const uint64_t *host_regs) const;
	std::vector<Saved> find_frames(const Tcs &tcs, const uint64_t *host_regs);

	Fd memory_;
	std::map<uint64_t, Layout> layouts_; // by TCS
};

} // namespace nee

#endif
