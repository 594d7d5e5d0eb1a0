// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/fetch.h"

namespace nee {

Result<Operands> compile_fetch(std::string_view, const Scope *)
{
	return fail("--fetch is not supported");
}

} // namespace nee
