// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/enclave_counters.hpp"

#include <algorithm>

#include "nee/backend/router.hpp"
#include "nee/target/process_tree.hpp"

namespace nee {
namespace {

constexpr uint64_t POLL_MS = 100;

std::vector<Process> processes_of(pid_t root, bool with_children)
{
	std::vector<Process> processes;

	for (const pid_t pid : with_children ? process_tree(root) : std::vector<pid_t>{root}) {
		if (Result<Process> process = Process::open(pid))
			processes.push_back(std::move(*process));
	}
	return processes;
}

EnclaveMonitor *monitor_of(const Result<std::unique_ptr<Router>> &router)
{
	const Result<EnclaveMonitor *> monitor =
		router ? (*router)->enclave_monitor() : router.error();

	return monitor ? *monitor : nullptr;
}

} // namespace

// The cores' PMU has the type of raw events. No hybrid processor, which would have two, has SGX.
bool stops_in_enclaves(const perf_event_attr &attr)
{
	return attr.type == PERF_TYPE_HARDWARE || attr.type == PERF_TYPE_HW_CACHE ||
	       attr.type == PERF_TYPE_RAW;
}

// A precise sample is not asked for, since some processors would leave the host's registers out.
std::string event_for_enclaves(const std::optional<std::vector<Enclave>> &enclaves, bool can_opt_in)
{
	const auto is_debug = [](const Enclave &one) { return one.mode == Enclave::Mode::Debug; };

	if (enclaves && enclaves->empty())
		return {};
	return enclaves && can_opt_in && std::all_of(enclaves->begin(), enclaves->end(), is_debug)
		       ? "cycles"
		       : "cpu-clock";
}

std::string event_for_enclaves(const Target &target)
{
	if (target.system_wide || !machine_has_sgx())
		return {};
	if (!target.pid || target.wait)
		return event_for_enclaves(std::nullopt, false);

	const Result<std::unique_ptr<Router>> router = Router::open(target.backend);
	EnclaveMonitor *monitor = monitor_of(router);
	std::vector<Enclave> enclaves;

	for (const Process &process : processes_of(target.pid, target.inherit)) {
		if (!maps_enclave(process))
			continue;
		const Result<EnclaveTable> table =
			monitor ? monitor->enclaves(process.live_thread()) : Error{};

		if (!table)
			return event_for_enclaves(std::nullopt, false);
		enclaves.insert(enclaves.end(), table->enclaves.begin(), table->enclaves.end());
	}
	return event_for_enclaves(enclaves, monitor);
}

std::unique_ptr<EnclaveCounters> EnclaveCounters::open(Session &session, const Target &target)
{
	if (!session.pid() || !machine_has_sgx())
		return nullptr;

	auto counters = std::make_unique<EnclaveCounters>();
	const Result<std::unique_ptr<Router>> router = Router::open(target.backend);

	if (const EnclaveMonitor *monitor = monitor_of(router)) {
		EventOpener opener(target.event_scope());

		counters->opt_in_ = opener.add("the enclaves' counters", monitor->opt_in());
		if (session.open_on_threads([&](const std::vector<pid_t> &threads) {
			    return opener.open_on(threads);
		    }))
			return counters;
		counters->opt_in_ = nullptr;
	}

	const auto look = [seen = counters->enclave_seen_, root = session.pid(),
			   inherit = target.inherit] {
		if (*seen)
			return;
		const std::vector<Process> processes = processes_of(root, inherit);

		*seen = std::any_of(processes.begin(), processes.end(), maps_enclave);
	};

	look();
	session.every(POLL_MS, look);
	return counters;
}

std::string EnclaveCounters::doubt() const
{
	if (!opt_in_)
		return *enclave_seen_ ? "it stops in an enclave, on a kernel without LWFP" : "";

	const Result<Reading> refusals = opt_in_->read();
	return refusals && !refusals->value ? "" : "it stops in a production enclave";
}

} // namespace nee
