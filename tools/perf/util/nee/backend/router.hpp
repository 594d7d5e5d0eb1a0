/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Gives each site to the first back end that takes it, and adds up what the back ends yield.
 * The table in router.cpp is the only place that lists them.
 */
#ifndef PERF_NEE_BACKEND_ROUTER_HPP
#define PERF_NEE_BACKEND_ROUTER_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/backend/diagnosis.hpp"

namespace nee {

class Router;

// The sites of one probe, in a set of each back end.
class RoutedSet final : public SiteSet {
public:
	RoutedSet(const RoutedSet &) = delete;
	RoutedSet &operator=(const RoutedSet &) = delete;
	~RoutedSet() override;

	std::vector<Status> add(const Process &process,
				const std::vector<SiteRequest> &sites) override;
	void remove(const Process &process, const std::vector<uint64_t> &addresses) override;
	void verify(const Process &process) override;
	bool manages(pid_t pid, const Range &addresses) const override;
	bool patches_code(pid_t pid) const override;

	void count_hits(EventOpener &opener) override;
	Result<uint64_t> hits() const override;
	Status sample_hits(const std::shared_ptr<SampleOutlet> &outlet,
			   EventOpener *opener) override;
	std::string_view hit_in(const RawSample &sample) override;
	uint64_t drain(const std::function<void(const DirectHit &)> &take) override;
	std::map<uint64_t, SiteTally> take_tallies(bool last) override;
	uint64_t lost_samples() const override;
	std::optional<HitCost> hit_cost(uint64_t address) override;
	// There always is one.
	std::optional<RecordedEvent> recorded_event() const override;
	bool records_values() override;
	std::vector<uint64_t> sites_with_callers() const override;
	void add_to(SetReport &report) const override;

	// Fails if the last back end had to take every site, and had no room for them all. A few
	// sites that are left over from the others are only refused.
	Status check_room() const;
	// Such as "used 2 uprobes"; empty if only a general back end was used.
	std::string describe() const;
	// The sets that have been given sites whose hits trap, each with what its sites are called.
	std::vector<std::pair<const char *, SiteSet *>> slow_parts() const;

private:
	friend class Router;

	struct Part {
		Backend *backend;
		std::unique_ptr<SiteSet> set;
		uint64_t armed = 0;
	};

	explicit RoutedSet(Router &router) : router_(router) {}
	void pass_on_given_up(const Process &process, bool waits);
	bool is_managed_after(const Part &part, pid_t pid, uint64_t address) const;
	Status check(const Part &part, const Process &process, const SiteRequest &site) const;
	void offer(Part &part, const Process &process, const std::vector<SiteRequest> &sites,
		   std::vector<size_t> &waiting, std::vector<Status> &outcomes);

	Router &router_;
	std::vector<Part> parts_;
	std::optional<Error> shortage_;
	std::optional<Error> homeless_; // why a site that was given up found no other back end
	bool misses_copies_ = false;
};

class Router {
public:
	// `choice` is one of backend_names(), or empty for all that this kernel has. With
	// `in_place`, those leave out the one that runs instructions at other addresses.
	static Result<std::unique_ptr<Router>> open(const std::string &choice = {},
						    bool in_place = false);
	// In the order in which they are to be tried.
	explicit Router(std::vector<std::unique_ptr<Backend>> backends);
	Router(const Router &) = delete;
	Router &operator=(const Router &) = delete;

	// The set must not outlive the router.
	Result<std::unique_ptr<RoutedSet>> create_set(const SetOptions &options);
	bool runs_programs() const;

	// As in SiteSet, for all sets.
	void fork(pid_t parent, const Process &child);
	void remap(const Process &process, const Range &held);
	void exit(pid_t pid);
	void disown();

	// Reads memory as it would be without any of our probes.
	const Process::MemoryReader &reader() const { return reader_; }

	// If not, watch() changes the target: it puts hooks in its code, or else traces it.
	bool watches_cheaply() const;
	Result<std::unique_ptr<Watch>> watch(const WatchOptions &options);

	// Fails, saying why, if no back end in use knows of enclaves.
	Result<EnclaveMonitor *> enclave_monitor() const;
	// Empty in that case.
	EnclaveLister enclave_lister() const;

private:
	friend class RoutedSet;

	Backend *first_with(bool Backend::Traits::*trait) const;
	template <typename Visit>
	void for_each_set(const Visit &visit);

	std::vector<std::unique_ptr<Backend>> backends_;
	size_t unused_ = 0; // so many of the first get no sites, and only guard their patches
	std::optional<Error> unavailable_; // why the first that was wanted is not among them
	Process::MemoryReader reader_;
	std::vector<RoutedSet *> sets_;
};

// Whether a mapping of that path holds code that a back end put there, in any run.
bool holds_probe_code(std::string_view path);
// What --backend takes, in the order in which they are tried.
std::vector<std::string> backend_names();
// Tries each on this process, for perf nee doctor.
std::vector<Ability> diagnose_backends();

} // namespace nee

#endif
