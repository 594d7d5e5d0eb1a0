// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/commands.h"

namespace nee {

Result<int> cmd_trace(int, const char **)
{
	return fail("trace is not supported");
}

} // namespace nee
