// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/stat.h"

namespace nee {

Result<int> stat_bpf_programs(StatOptions)
{
	return fail("--bpf-prog is not supported");
}

} // namespace nee
