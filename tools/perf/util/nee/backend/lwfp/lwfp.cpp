// SPDX-License-Identifier: GPL-2.0
/*
 * Probes through LWFP, whose int3 sites are keyed by process address. The kernel follows forks
 * and remaps by itself, and can hold a thread at new code and look into debug enclaves.
 */
#include "nee/backend/lwfp/lwfp.hpp"

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <sys/ioctl.h>

#include "nee/backend/lwfp/lwfp_set.hpp"
#include "nee/backend/lwfp/lwfp_watch.hpp"
#include "nee/backend/shared_code.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr size_t USUAL_ENCLAVES = 8;

class LwfpBackend final : public Backend, public EnclaveMonitor {
public:
	LwfpBackend(uint32_t pmu, std::unique_ptr<LwfpSet> control)
		: pmu_(pmu), control_(std::move(control))
	{
	}

	Traits traits() const override
	{
		Traits traits{"LWFP site"};
		traits.general = traits.runs_programs = traits.watches = true;
		return traits;
	}

	Status accepts(const Process &process, uint64_t address) const override
	{
		const Mapping *mapping = process.mapping_at(address);
		if (mapping && !is_enclave_device(mapping->path) &&
		    is_shared_code(process, *mapping))
			return Error{
				"it is in a shared mapping, where a breakpoint would reach other processes",
				EROFS};
		return {};
	}

	Result<std::unique_ptr<SiteSet>> create_set(const SetOptions &options) override
	{
		return std::unique_ptr<SiteSet>(NEE_TRY(LwfpSet::create(pmu_, options)));
	}

	size_t read(pid_t tid, uint64_t address, void *buffer, size_t size,
		    const Process::MemoryReader &) override
	{
		auto request = sized_request<lwfp_read>();
		request.pid = tid;
		request.len = std::min<size_t>(size, INT32_MAX);
		request.addr = address;
		request.buf = reinterpret_cast<uintptr_t>(buffer);
		return std::max(ioctl(control_->fd(), LWFP_IOC_READ, &request), 0);
	}

	Result<std::unique_ptr<Watch>> watch(const WatchOptions &options) override
	{
		return watch_by_lwfp(pmu_, options);
	}

	EnclaveMonitor *enclave_monitor() override { return this; }

	Result<EnclaveTable> enclaves(pid_t tid) override
	{
		std::vector<lwfp_enclave_info> found(USUAL_ENCLAVES);
		auto request = sized_request<lwfp_enclaves>();

		request.pid = tid;
		request.info_size = sizeof(lwfp_enclave_info);
		do {
			request.nr = found.size();
			request.enclaves = reinterpret_cast<uintptr_t>(found.data());
			const int count = ioctl(control_->fd(), LWFP_IOC_ENCLAVES, &request);
			if (count < 0)
				return request_failed(tid);
			found.resize(count);
		} while (found.size() > request.nr);

		EnclaveTable table{{}, request.evictions};
		for (const lwfp_enclave_info &info : found)
			table.enclaves.push_back({{info.base, info.base + info.len},
						  info.flags & LWFP_ENCLAVE_DEBUG
							  ? Enclave::Mode::Debug
							  : Enclave::Mode::Production,
						  info.threads,
						  bool(info.flags & LWFP_ENCLAVE_INITIALIZED)});
		return table;
	}

	perf_event_attr async_exits() const override { return source_event(LWFP_SOURCE_AEX); }
	perf_event_attr epc_faults() const override { return source_event(LWFP_SOURCE_EPC_FAULT); }
	perf_event_attr opt_in() const override { return source_event(LWFP_SOURCE_OPT_IN); }

	RecordedEvent states(uint64_t stack_bytes) const override
	{
		// The running kernel may be older than the tool. Other stacks came with opting in.
		const int other_stacks = open_perf_event(opt_in(), 0) ? LWFP_MAX_OTHER_STACKS : 0;

		return {"lwfp",
			format("source=%d,mask=%d,value=%" PRIu64, LWFP_SOURCE_ENCLAVE_STATE,
			       other_stacks,
			       std::min<uint64_t>(stack_bytes, LWFP_MAX_ENCLAVE_STACK)),
			source_event(LWFP_SOURCE_ENCLAVE_STATE)};
	}

private:
	perf_event_attr source_event(lwfp_source source) const
	{
		return user_event(pmu_, uint64_t(source) << LWFP_CONFIG_SOURCE_SHIFT);
	}

	uint32_t pmu_;
	std::unique_ptr<LwfpSet> control_; // it has no sites, and takes the requests that need none
};

Diagnosis try_lwfp()
{
	if (!pmu_type("lwfp"))
		return {"this kernel has no LWFP",
			"boot a kernel with CONFIG_LWFP, such as the one of 'make kernel-deb'"};
	if (Diagnosis denied = try_cpu_clock(OWN_EVENTS_LEVEL); !denied.obstacle.empty())
		return denied;
	const auto backend = open_lwfp();
	return backend ? Diagnosis{} : Diagnosis{backend.error().message, "run as root"};
}

} // namespace

Result<std::unique_ptr<Backend>> open_lwfp()
{
	const auto pmu = pmu_type("lwfp");
	if (!pmu)
		return fail("this kernel has no LWFP; boot one built with CONFIG_LWFP");
	return std::unique_ptr<Backend>(new LwfpBackend(*pmu, NEE_TRY(LwfpSet::create(*pmu, {}))));
}

Ability diagnose_lwfp()
{
	return {"lwfp", "probe any code, at any number of sites", try_lwfp()};
}

} // namespace nee
