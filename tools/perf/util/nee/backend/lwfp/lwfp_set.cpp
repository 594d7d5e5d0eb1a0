// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/lwfp/lwfp_set.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <sys/ioctl.h>

#include "nee/arch/x86_64/idle_functions.hpp"
#include "nee/backend/diagnosis.hpp"
#include "nee/backend/hit_cost.hpp"
#include "nee/backend/site_runner.hpp"
#include "nee/base/text.hpp"
#include "nee/bpf/probe_label.hpp"
#include "nee/env/sgx/enclave.hpp"

namespace nee {
namespace {

const char *refusal_reason(int code)
{
	switch (code) {
	case EFAULT:
		return "it is not mapped, or cannot be read";
	case ENOEXEC:
		return "it is not executable";
	case EROFS:
		return "it is in a shared mapping, where a breakpoint would reach other processes";
	case EBUSY:
		return "a breakpoint is there already, from a debugger, a uprobe or the runtime";
	case ENXIO:
		return "its semaphore is not in private, writable memory";
	case EILSEQ:
		return "its bytes are not an instruction";
	case EOPNOTSUPP:
		return "its instruction cannot be displaced; try the next one with +OFFSET";
	case EADDRINUSE:
		return "its instruction overlaps one that is probed already";
	case ERANGE:
		return "no memory within its instruction's reach is free for a copy";
	case ENOSPC:
		return "you have as many sites as the sysctl kernel.lwfp_max_sites allows";
	default:
		return strerror(code);
	}
}

} // namespace

Error request_failed(pid_t tid)
{
	const int code = errno;
	switch (code) {
	case EACCES:
	case EPERM:
		return {format("process %d is not yours to probe: permission denied; probing needs the right to ptrace it (see kernel.yama.ptrace_scope)",
			       tid),
			code};
	case ESRCH:
		return {format("process %d has exited", tid), code};
	case EMEDIUMTYPE:
		return {format("process %d is not a 64-bit program", tid), code};
	default:
		return fail_errno("cannot probe process %d", tid);
	}
}

Result<std::unique_ptr<LwfpSet>> LwfpSet::create(uint32_t pmu, const SetOptions &options,
						 uint32_t site_flags)
{
	std::unique_ptr<LwfpSet> set(new LwfpSet);
	perf_event_attr attr = user_event(pmu, 0);

	attr.inherit = options.inherit;
	set->name_ = options.name;
	set->pmu_ = pmu;
	set->site_flags_ = site_flags;
	set->owner_ = open_perf_event(attr, 0);
	if (!set->owner_)
		return fail_errno(errno == EACCES
					  ? "cannot use LWFP with this kernel.perf_event_paranoid"
					  : "cannot open an LWFP event");
	if (!options.filter.empty() && set->send_statements(LWFP_IOC_SET_FILTER, options.filter))
		return fail_errno("the kernel refused the filter");
	for (const HitProgram &program : options.programs) {
		const lwfp_bpf request = {sizeof(request), 0, program.fd, 0, program.cookie};
		if (ioctl(set->fd(), LWFP_IOC_ATTACH_BPF, &request))
			return fail_errno("%s: cannot attach a BPF program", options.name.c_str());
		ProbeLabel(options.name).put_on(program.fd);
	}
	return set;
}

std::vector<Status> LwfpSet::add(const Process &process, const std::vector<SiteRequest> &sites)
{
	for (const SiteRequest &site : sites) {
		if (const Mapping *mapping = process.mapping_at(site.address);
		    mapping && is_enclave_device(mapping->path))
			in_enclaves_.insert(site.address);
	}
	Result<std::vector<Status>> outcomes = add_in(process.live_thread(), sites);
	return outcomes ? std::move(*outcomes)
			: std::vector<Status>(sites.size(), outcomes.error());
}

Result<std::vector<Status>> LwfpSet::add_in(pid_t tid, const std::vector<SiteRequest> &requests)
{
	std::vector<lwfp_site> sites;
	for (const SiteRequest &request : requests)
		sites.push_back({request.address, request.cookie, site_flags_, 0, request.semaphore,
				 NEE_TRY(number_of(request.statements)), 0});
	NEE_CHECK(change(LWFP_IOC_ADD, tid, sites));

	std::vector<Status> outcomes;
	for (const lwfp_site &site : sites) {
		if (site.status && site.status != -EEXIST)
			outcomes.emplace_back(Error{refusal_reason(-site.status), -site.status});
		else
			outcomes.emplace_back();
	}
	return outcomes;
}

void LwfpSet::remove_from(pid_t tid, const std::vector<uint64_t> &addresses)
{
	std::vector<lwfp_site> sites(addresses.size());
	for (size_t index = 0; index < sites.size(); index++)
		sites[index].addr = addresses[index];
	if (sites.empty())
		return;
	const uint64_t overwritten = info().overwritten;
	// A site that cannot be removed has ended with its code or its process.
	(void)change(LWFP_IOC_REMOVE, tid, sites);
	ended_unwanted_ += info().overwritten - overwritten;
	ended_unwanted_ += std::count_if(sites.begin(), sites.end(), [](const lwfp_site &site) {
		return site.status == -ENOENT;
	});
}

void LwfpSet::verify(const Process &process)
{
	send_sites(LWFP_IOC_LIST, process.live_thread(), nullptr, 0);
}

Result<uint64_t> LwfpSet::hits() const
{
	const TargetEventRef &counter = counting_ ? counting_ : sampling_;
	return counter ? NEE_TRY(counter->read()).value : 0;
}

Status LwfpSet::sample_hits(const std::shared_ptr<SampleOutlet> &outlet, EventOpener *opener)
{
	if (opener)
		sampling_ = opener->add(name_, event(), outlet);
	return {};
}

uint64_t LwfpSet::lost_samples() const
{
	Reading total;
	if (sampling_)
		total.add(sampling_->fds);
	return total.lost;
}

std::optional<HitCost> LwfpSet::hit_cost(uint64_t address)
{
	static const HitCost cost = [this] {
		const Result<std::unique_ptr<LwfpSet>> own = create(pmu_, {});
		return own ? measure_hit_cost(**own, arch::idle_emulated) : HitCost();
	}();
	HitCost own = cost;
	own.leaves_enclave = in_enclaves_.count(address);
	return own;
}

std::optional<RecordedEvent> LwfpSet::recorded_event() const
{
	return RecordedEvent{"lwfp", format("share=1,fd=%d", fd()), event()};
}

// A runtime overwrites the code that it has given up, and no call is missed by that. So the
// sites that the tool was about to remove anyway are not reported.
void LwfpSet::add_to(SetReport &report) const
{
	const lwfp_info now = info();
	const uint64_t ended =
		now.overwritten + now.unmapped - now.revived + now.failed + now.yielded;

	report.overwritten +=
		std::min<uint64_t>(now.overwritten, ended - std::min(ended, ended_unwanted_));
	report.failed += now.failed;
	report.unreadable += now.unreadable;
	report.dropped += now.dropped;
	if (now.yielded)
		report.inexact.push_back(
			format("a uprobe took the place of %llu of its sites", now.yielded));
	if (now.copied)
		report.inexact.emplace_back(
			"the program runs a copy of this code, whose calls were not counted");
}

perf_event_attr LwfpSet::event() const
{
	return user_event(pmu_, LWFP_CONFIG_SHARE | uint64_t(fd()) << LWFP_CONFIG_FD_SHIFT);
}

lwfp_info LwfpSet::info() const
{
	auto info = sized_request<lwfp_info>();
	ioctl(fd(), LWFP_IOC_INFO, &info);
	return info;
}

int LwfpSet::send_sites(unsigned long command, pid_t tid, lwfp_site *sites, size_t count)
{
	auto request = sized_request<lwfp_sites>();
	request.pid = tid;
	request.nr = count;
	request.site_size = sizeof(lwfp_site);
	request.sites = reinterpret_cast<uintptr_t>(sites);
	return ioctl(fd(), command, &request);
}

Status LwfpSet::change(unsigned long command, pid_t tid, std::vector<lwfp_site> &sites)
{
	for (size_t done = 0; done < sites.size(); done += LWFP_MAX_BATCH) {
		if (send_sites(command, tid, &sites[done],
			       std::min<size_t>(sites.size() - done, LWFP_MAX_BATCH)) < 0)
			return request_failed(tid);
	}
	return {};
}

int LwfpSet::send_statements(unsigned long command, const Expression &statements)
{
	auto request = sized_request<lwfp_filter>();
	Expression plain = statements;
	for (lwfp_filter_insn &insn : plain)
		insn.reserved = 0;
	request.nr = plain.size();
	request.insns = reinterpret_cast<uintptr_t>(plain.data());
	return ioctl(fd(), command, &request);
}

// Sites with the same statements share one copy in the kernel.
Result<uint32_t> LwfpSet::number_of(const Expression &statements)
{
	if (statements.empty())
		return 0;
	if (const auto known = numbers_.find(bytes_of(statements)); known != numbers_.end())
		return known->second;
	const int number = send_statements(LWFP_IOC_ADD_PROGRAM, statements);
	if (number < 0)
		return fail_errno("the kernel refused its filter or arguments");
	return numbers_[std::string(bytes_of(statements))] = number;
}

} // namespace nee
