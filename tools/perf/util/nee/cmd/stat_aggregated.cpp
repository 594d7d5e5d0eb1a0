// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/stat.h"

namespace nee {

Result<int> stat_aggregated(StatOptions)
{
	return fail("--by is not supported");
}

} // namespace nee
