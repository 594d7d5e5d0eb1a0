/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_SCOPE_H
#define PERF_NEE_PROBE_SCOPE_H

#include "nee/env/process_code.h"
#include "nee/image/operand.h"
#include "nee/probe/locator.h"

namespace nee {

// What the names in a --filter or --fetch mean at one site.
struct Scope {
	const ProcessCode &code;
	const CodeUnit *unit; // null for a probe by address
	const SitePlan &site;
};

} // namespace nee

#endif
