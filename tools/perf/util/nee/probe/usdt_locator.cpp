// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/locator.h"

namespace nee {

std::unique_ptr<Locator> locate_usdt(const EventSpec &)
{
	return nullptr;
}

} // namespace nee
