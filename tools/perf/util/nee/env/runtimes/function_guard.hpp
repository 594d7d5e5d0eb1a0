/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_FUNCTION_GUARD_HPP
#define PERF_NEE_ENV_RUNTIMES_FUNCTION_GUARD_HPP

#include <string>

#include "nee/env/process_code.hpp"

namespace nee {

// Says whether a unit's code may be written to. A perf map or a jitdump never tells
// of a function's death, so its memory may have been freed, or hold other code, in
// which a breakpoint would corrupt an instruction. Keep one guard for each function,
// and ask it just before each write.
class FunctionGuard {
public:
	enum class State {
		Alive,
		NotExecutable, // data, or code that is being patched; ask again after a remap
		Dead	       // for good, and its sites are no loss
	};

	// `address` is the function's; an ELF's is alive while it is executable. Fails
	// if the runtime gives no way to know, and the function must then be refused.
	Result<State> check(const ProcessCode &code, const CodeUnit &unit, uint64_t address);
	// For a function that is armed, whose first bytes may hold anyone's breakpoint.
	bool has_died(const ProcessCode &code, const CodeUnit &unit) const;

private:
	std::string first_bytes_; // as they were first seen
};

} // namespace nee

#endif
