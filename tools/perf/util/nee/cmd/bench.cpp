// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/commands.h"

namespace nee {

Result<int> cmd_bench(int, const char **)
{
	return fail("bench is not supported");
}

} // namespace nee
