/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_PROBE_ABILITIES_HPP
#define PERF_NEE_PROBE_ABILITIES_HPP

#include <vector>

#include "nee/backend/diagnosis.hpp"

namespace nee {

// Finds each out by trying it on this process. Changes nothing.
std::vector<Ability> try_abilities();

} // namespace nee

#endif
