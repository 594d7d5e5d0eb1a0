// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/managed_set.hpp"

#include <cerrno>

namespace nee {

Status check_plain_code(const Process &process, uint64_t address)
{
	const Mapping *mapping = process.mapping_at(address);
	if (!mapping)
		return Error{"it is not mapped, or cannot be read", EFAULT};
	if (!mapping->executable)
		return Error{"it is not executable", ENOEXEC};
	if (is_enclave_device(mapping->path))
		return fail("only a jump or LWFP can probe inside an enclave");
	return {};
}

std::vector<Status> ManagedSet::add(const Process &process,
				    const std::vector<SiteRequest> &requests)
{
	ProcessSites &sites = processes_[process.pid()];
	std::vector<size_t> indexes;
	std::vector<SiteRequest> missing;
	for (size_t index = 0; index < requests.size(); index++) {
		if (keep(process, requests[index]))
			continue;
		indexes.push_back(index);
		missing.push_back(requests[index]);
	}

	std::vector<Status> outcomes(requests.size());
	std::vector<Armed> armed = arm(process, missing);
	for (size_t at = 0; at < armed.size(); at++) {
		if (armed[at])
			sites.by_address[missing[at].address] = std::move(*armed[at]);
		else
			outcomes[indexes[at]] = armed[at].error();
	}
	return outcomes;
}

// Whether a site is there that serves the request. One that does not is dropped.
bool ManagedSet::keep(const Process &process, const SiteRequest &request)
{
	ProcessSites &sites = processes_[process.pid()];
	const auto found = sites.by_address.find(request.address);
	if (found == sites.by_address.end())
		return false;
	Site &site = *found->second;
	if (bytes_of(site.request.statements) != bytes_of(request.statements) ||
	    !site.is_on(*process.mapping_at(request.address))) {
		remove(process, {request.address});
		return false;
	}
	site.request.cookie = request.cookie;
	if (site.row)
		site.row->set_cookie(request.cookie);
	return true;
}

void ManagedSet::add_again(const Process &process, const std::vector<SiteRequest> &requests)
{
	std::vector<SiteRequest> present;
	for (const SiteRequest &request : requests) {
		if (check_plain_code(process, request.address))
			present.push_back(request);
	}
	for (const Status &outcome : add(process, present))
		failed_ += !outcome;
}

void ManagedSet::remove(const Process &process, const std::vector<uint64_t> &addresses)
{
	const auto found = processes_.find(process.pid());
	if (found == processes_.end())
		return;
	for (const uint64_t address : addresses) {
		const auto site = found->second.by_address.extract(address);
		const Mapping *mapping = process.mapping_at(address);
		if (site && mapping && mapping->executable && !mapping->shared &&
		    !site.mapped()->is_on(*mapping))
			leave_copy(process, address);
	}
}

void ManagedSet::verify(const Process &process)
{
	if (!manages(process.pid(), ALL_ADDRESSES))
		return;
	std::vector<uint64_t> replaced;
	for (const auto &[address, site] : processes_[process.pid()].by_address) {
		if (const Mapping *mapping = process.mapping_at(address);
		    mapping && !site->is_on(*mapping))
			replaced.push_back(address);
	}
	overwritten_ += replaced.size();
	remove(process, replaced);
}

void ManagedSet::fork(pid_t parent, const Process &child)
{
	if (!manages(parent, ALL_ADDRESSES))
		return;
	std::vector<SiteRequest> requests;
	for (const auto &[address, site] : processes_[parent].by_address)
		requests.push_back(site->request);
	add_again(child, requests);
}

void ManagedSet::remap(const Process &process, const Range &)
{
	const auto found = processes_.find(process.pid());
	if (found == processes_.end() || process.gone())
		return;
	ProcessSites &sites = found->second;
	const bool remapped = std::exchange(sites.mappings_version, process.mappings_version()) !=
			      process.mappings_version();
	if (!remapped && process.live_thread() == process.pid())
		return;

	std::vector<uint64_t> ended;
	std::vector<SiteRequest> orphans;
	for (const auto &[address, site] : sites.by_address) {
		if (!process.mapping_at(address)) {
			ended.push_back(address);
		} else if (site->is_orphan(process)) {
			ended.push_back(address);
			orphans.push_back(site->request);
		}
	}
	remove(process, ended);
	rearmed_ |= !orphans.empty();
	add_again(process, orphans);
}

// The rows are in memory that is shared with the tool proper, and must stay as they are.
void ManagedSet::disown()
{
	runner_.disown();
	for (auto &[pid, sites] : processes_) {
		for (auto &[address, site] : sites.by_address)
			site->disown();
	}
	processes_.clear();
}

bool ManagedSet::manages(pid_t pid, const Range &addresses) const
{
	const auto process = processes_.find(pid);
	if (process == processes_.end())
		return false;
	const auto first = process->second.by_address.lower_bound(addresses.start);
	return first != process->second.by_address.end() && first->first < addresses.end;
}

void ManagedSet::add_to(SetReport &report) const
{
	report.failed += failed_;
	report.overwritten += overwritten_;
	if (rearmed_)
		report.inexact.emplace_back(
			"its sites were armed again when a thread exited; calls may have been missed");
	runner_.add_to(report);
}

} // namespace nee
