/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_CMD_INSPECTION_HPP
#define PERF_NEE_CMD_INSPECTION_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/backend/router.hpp"
#include "nee/env/process_code.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// One scan of a live process or a file, for the subcommands that list what it holds.
struct Inspection {
	// Takes -p PID [PATTERN], or FILE [PATTERN]. Prints the warnings that arise.
	static Result<Inspection> open(const char *subcommand, const Target &target,
				       const std::vector<std::string> &operands);

	std::optional<std::string> pattern;
	std::vector<CodeRef> units; // in address order
	// These are for a process.
	std::unique_ptr<Router> router;
	EnvironmentSetup setup;
	std::optional<ProcessCode> code;
};

} // namespace nee

#endif
