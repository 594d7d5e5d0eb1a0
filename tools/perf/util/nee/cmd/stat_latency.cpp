// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/stat.h"

namespace nee {

Result<int> stat_latency(StatOptions)
{
	return fail("--latency is not supported");
}

} // namespace nee
