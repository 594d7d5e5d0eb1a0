/* SPDX-License-Identifier: GPL-2.0 */
/* Workloads for tc, cgroup and sockops programs. Each talks only to a socket of its own. */
#ifndef PERF_NEE_HOOKCOST_LOOPBACK_WORKLOADS_HPP
#define PERF_NEE_HOOKCOST_LOOPBACK_WORKLOADS_HPP

#include "nee/hookcost/bench_workload.hpp"

namespace nee {

// A TCP connect() to 127.0.0.1, which includes the whole handshake.
Result<std::unique_ptr<Workload>> connect_workload();
// A sendto() of one byte by UDP to 127.0.0.1, which includes its delivery.
Result<std::unique_ptr<Workload>> send_workload();

// Moves the tool to a new network namespace, whose interface lo carries no one else's packets.
Status enter_private_network();

} // namespace nee

#endif
