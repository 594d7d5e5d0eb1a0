/* SPDX-License-Identifier: GPL-2.0 */
/* A probe set of the kernel's, as Documentation/trace/lwfp.rst describes it. */
#ifndef PERF_NEE_BACKEND_LWFP_LWFP_SET_HPP
#define PERF_NEE_BACKEND_LWFP_LWFP_SET_HPP

#include <map>
#include <set>
#include <string>
#include <vector>

#include "nee/backend/backend.hpp"

namespace nee {

// Every request of the ABI starts with its own size.
template <typename Request>
Request sized_request()
{
	Request request{};
	request.size = sizeof(request);
	return request;
}

// Explains the errno of a request that named the thread.
Error request_failed(pid_t tid);

class LwfpSet final : public SiteSet {
public:
	// `pmu` is LWFP's event type, and `site_flags` are given to every site.
	static Result<std::unique_ptr<LwfpSet>> create(uint32_t pmu, const SetOptions &options,
						       uint32_t site_flags = 0);

	std::vector<Status> add(const Process &process,
				const std::vector<SiteRequest> &sites) override;
	void remove(const Process &process, const std::vector<uint64_t> &addresses) override
	{
		remove_from(process.live_thread(), addresses);
	}
	void verify(const Process &process) override;

	void count_hits(EventOpener &opener) override { counting_ = opener.add(name_, event()); }
	Result<uint64_t> hits() const override;
	Status sample_hits(const std::shared_ptr<SampleOutlet> &outlet,
			   EventOpener *opener) override;
	uint64_t lost_samples() const override;
	std::optional<HitCost> hit_cost(uint64_t address) override;
	std::optional<RecordedEvent> recorded_event() const override;
	bool records_values() override { return true; }
	void add_to(SetReport &report) const override;

	// The rest is for this folder.
	Result<std::vector<Status>> add_in(pid_t tid, const std::vector<SiteRequest> &requests);
	void remove_from(pid_t tid, const std::vector<uint64_t> &addresses);
	// An event that counts the set's hits in the task that it is opened on.
	perf_event_attr event() const;
	int fd() const { return owner_.get(); }

private:
	LwfpSet() = default;
	lwfp_info info() const;
	int send_sites(unsigned long command, pid_t tid, lwfp_site *sites, size_t count);
	Status change(unsigned long command, pid_t tid, std::vector<lwfp_site> &sites);
	int send_statements(unsigned long command, const Expression &statements);
	Result<uint32_t> number_of(const Expression &statements);

	std::string name_;
	uint32_t pmu_ = 0;
	uint32_t site_flags_ = 0;
	Fd owner_; // an event on the tool itself that is never enabled: it only names the set
	std::set<uint64_t> in_enclaves_; // sites, in any process
	TargetEventRef counting_, sampling_;
	std::map<std::string, uint32_t, std::less<>> numbers_; // of the statements sent so far
	uint64_t ended_unwanted_ = 0; // sites found dead only as they were removed
};

} // namespace nee

#endif
