/* SPDX-License-Identifier: GPL-2.0 */
// Chooses the best of the windows that a survey shows to be safe, in a file or in generated code.
#ifndef PERF_NEE_IMAGE_FLOW_WINDOW_SEARCH_HPP
#define PERF_NEE_IMAGE_FLOW_WINDOW_SEARCH_HPP

#include "nee/image/flow/code_survey.hpp"
#include "nee/image/flow/jump_window.hpp"
#include "nee/image/flow/uprobe_places.hpp"

namespace nee {

// What a kind of code allows. Addresses are the survey's.
struct WindowRules {
	uint64_t bias = 0;	     // an address in the process, less the survey's
	uint64_t entry = 0;	     // of the function that holds the site; exits leave room for it
	bool spares_first = false;   // others may want to probe the instruction at `entry`
	bool moves_faults = false;   // no signal handler goes by the address of a fault
	bool moves_calls = false;    // a return address may follow something other than a call
	bool parks_anywhere = false; // a task that no thread shows may stand at any instruction
	bool never_faults = false;   // whatever memory it uses
	bool relays = true;	     // a thread that is interrupted in padding comes to no harm
	// How many instructions, from the site on, may stay in place before the window.
	unsigned most_skipped = 1;
	// Where other tools put uprobes, which they may do at any time. Null if they cannot.
	const UprobePlaces *uprobes = nullptr;
	bool uprobes_anywhere = false; // they must do no harm at any other instruction either
	// In order: where a debugger may put a breakpoint while the jump is there.
	std::vector<uint64_t> breakpoints = {};
	// If set, it must accept each instruction that is moved.
	std::function<bool(const arch::Encoding &, uint64_t address)> allows = {};
};

// `site` is the survey's address, and those in the limits and the result are the process's.
Result<JumpWindow> search_window(CodeSurvey &survey, uint64_t site, const WindowRules &rules,
				 const WindowLimits &limits);

} // namespace nee

#endif
