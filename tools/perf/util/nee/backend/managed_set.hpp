/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The base of the sets whose kernel interface knows nothing of processes: uprobes and debug
 * registers. The tool keeps their sites by process, arms a forked child anew, and drops sites
 * as their code goes. Conditions and values are worked out by BPF (site_runner.hpp).
 */
#ifndef PERF_NEE_BACKEND_MANAGED_SET_HPP
#define PERF_NEE_BACKEND_MANAGED_SET_HPP

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/backend/site_runner.hpp"

namespace nee {

// Fails unless the address is executable memory outside an enclave.
Status check_plain_code(const Process &process, uint64_t address);

class ManagedSet : public SiteSet {
public:
	explicit ManagedSet(const SetOptions &options) : runner_(options) {}

	std::vector<Status> add(const Process &process,
				const std::vector<SiteRequest> &requests) override;
	void remove(const Process &process, const std::vector<uint64_t> &addresses) override;
	void verify(const Process &process) override;
	void fork(pid_t parent, const Process &child) override;
	void remap(const Process &process, const Range &held) override;
	void exit(pid_t pid) override { processes_.erase(pid); }
	void disown() override;
	bool manages(pid_t pid, const Range &addresses) const override;
	bool records_values() override { return bool(runner_.programs()); }
	void add_to(SetReport &report) const override;

protected:
	// It stops counting as it is destroyed.
	struct Site {
		explicit Site(SiteRequest wanted) : request(std::move(wanted)) {}
		virtual ~Site() = default;
		// Whether it is still on the code at its address, which `mapping` now holds.
		virtual bool is_on(const Mapping &) const { return true; }
		// Whether it has ended with the thread through which it was armed.
		virtual bool is_orphan(const Process &) const { return false; }
		// Closes this copy of its descriptors, and tells the kernel nothing.
		virtual void disown() = 0;

		SiteRequest request;
		std::optional<SiteRunner::Row> row; // if it runs BPF
	};
	using Armed = Result<std::unique_ptr<Site>>;

	struct ProcessSites {
		std::map<uint64_t, std::unique_ptr<Site>> by_address;
		uint64_t mappings_version = 0;
	};

	// An outcome for each request, none of which has a site yet.
	virtual std::vector<Armed> arm(const Process &process,
				       const std::vector<SiteRequest> &requests) = 0;

	// A site is being dropped from memory that has replaced its own, and may be a copy of it.
	virtual void leave_copy(const Process &, uint64_t /* address */) {}

	SiteRunner runner_; // before the sites, which hold its rows
	std::map<pid_t, ProcessSites> processes_;

private:
	bool keep(const Process &process, const SiteRequest &request);
	void add_again(const Process &process, const std::vector<SiteRequest> &requests);

	uint64_t failed_ = 0;
	uint64_t overwritten_ = 0;
	bool rearmed_ = false;
};

} // namespace nee

#endif
