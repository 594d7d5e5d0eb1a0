// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/commands.h"

namespace nee {

Result<int> cmd_usdt(int, const char **)
{
	return fail("usdt is not supported");
}

} // namespace nee
