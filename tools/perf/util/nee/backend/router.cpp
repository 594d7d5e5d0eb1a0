// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/router.hpp"

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <numeric>

#include "nee/backend/breakpoint/breakpoint.hpp"
#include "nee/backend/jump/jump.hpp"
#include "nee/backend/jump/owner.hpp"
#include "nee/backend/lwfp/lwfp.hpp"
#include "nee/backend/uprobe/uprobe.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

// The cheapest comes first.
constexpr struct {
	const char *name;
	Result<std::unique_ptr<Backend>> (*open)();
	Ability (*diagnose)();
	bool guards = false; // the others must make way for its patches, even when it is not used
} BACKENDS[] = {
	{"jump", open_jump, diagnose_jump, true},
	{"lwfp", open_lwfp, diagnose_lwfp},
	{"uprobe", open_uprobe, diagnose_uprobe},
	{"breakpoint", open_breakpoint, diagnose_breakpoint},
};

// A site that nobody takes is told every back end's reason, and has the last one's errno.
void add_refusal(Status &outcome, const Error &refusal)
{
	if (outcome)
		outcome = refusal;
	else if (!contains(outcome.error().message, refusal.message))
		outcome = Error{outcome.error().message + "; " + refusal.message, refusal.code};
}

// The jump back end knows of code that its program copies. LWFP heals a copy of its breakpoint.
bool would_be_copied(const Status &outcome, const Backend::Traits &traits)
{
	return !outcome && outcome.error().code == ETXTBSY && traits.patches && !traits.general;
}

// Whether a file's code at the address has been replaced by a copy.
bool is_swapped_text(const Process &process, uint64_t address)
{
	const Mapping *mapping = process.mapping_at(address);
	return mapping && (!mapping->inode || starts_with(mapping->path, "/memfd:") ||
			   starts_with(mapping->path, "/anon_hugepage"));
}

const char *advice_on_room(const SiteRequest &site, bool has_lwfp)
{
	if (site.may_move)
		return "restart it under perf nee, which keeps its code in place";
	return has_lwfp ? "even with LWFP, shared code needs one for each site"
			: "LWFP would probe any number of sites, in any private memory";
}

bool can_run(const Backend &backend, const std::vector<HitProgram> &programs)
{
	const Backend::Traits traits = backend.traits();
	return std::all_of(programs.begin(), programs.end(), [&](const HitProgram &program) {
		return traits.runs_programs || (traits.links_programs && program.code);
	});
}

} // namespace

RoutedSet::~RoutedSet()
{
	router_.sets_.erase(std::find(router_.sets_.begin(), router_.sets_.end(), this));
}

std::vector<Status> RoutedSet::add(const Process &process, const std::vector<SiteRequest> &sites)
{
	std::vector<Status> outcomes(sites.size());
	std::vector<size_t> waiting(sites.size());
	const bool has_begun = parts_.back().armed > 0;
	std::iota(waiting.begin(), waiting.end(), 0);
	for (Part &part : parts_)
		offer(part, process, sites, waiting, outcomes);
	for (const size_t index : waiting) {
		// A tier that comes late only marks the row, so that what has been counted is kept.
		if (sites[index].may_move && has_begun)
			continue;
		if (!shortage_ && outcomes[index].error().code == ENOSPC)
			shortage_ =
				fail("it has more sites than this kernel can give: %s; %s",
				     outcomes[index].error().message.c_str(),
				     advice_on_room(sites[index],
						    router_.first_with(&Backend::Traits::general)));
	}
	return outcomes;
}

void RoutedSet::pass_on_given_up(const Process &process, bool waits)
{
	for (Part &part : parts_) {
		const std::vector<SiteRequest> sites = part.set->give_up(process, waits);
		if (sites.empty())
			continue;
		for (const Status &outcome : add(process, sites)) {
			if (!outcome && !homeless_)
				homeless_ = outcome.error();
		}
	}
}

// A site stays where it is, since two back ends on one address would count its hits twice.
bool RoutedSet::is_managed_after(const Part &part, pid_t pid, uint64_t address) const
{
	return std::any_of(&part + 1, parts_.data() + parts_.size(), [&](const Part &later) {
		return later.set->manages(pid, {address, address + 1});
	});
}

Status RoutedSet::check(const Part &part, const Process &process, const SiteRequest &site) const
{
	const bool patches = part.backend->traits().patches;
	if (site.may_move && patches)
		return fail("its runtime may move the code");
	NEE_CHECK(part.backend->accepts(process, site.address));
	for (const auto &earlier : router_.backends_) {
		if (earlier.get() == part.backend)
			break;
		NEE_CHECK(earlier->make_way(process, site.address, patches));
	}
	return {};
}

// Leaves in `waiting` the indexes of the sites that are for the next back end.
void RoutedSet::offer(Part &part, const Process &process, const std::vector<SiteRequest> &sites,
		      std::vector<size_t> &waiting, std::vector<Status> &outcomes)
{
	const pid_t pid = process.pid();
	std::vector<size_t> offered;
	std::vector<SiteRequest> requests;
	std::vector<bool> is_new;

	for (const size_t index : std::exchange(waiting, {})) {
		const uint64_t address = sites[index].address;
		const bool managed = part.set->manages(pid, {address, address + 1});
		const Status accepted = would_be_copied(outcomes[index], part.backend->traits())
						? outcomes[index]
						: check(part, process, sites[index]);
		if (accepted && !is_managed_after(part, pid, address)) {
			offered.push_back(index);
			requests.push_back(sites[index]);
			is_new.push_back(!managed);
			continue;
		}
		// Other memory has taken the place of what it probed.
		if (managed)
			part.set->remove(process, {address});
		if (!accepted)
			add_refusal(outcomes[index], accepted.error());
		waiting.push_back(index);
	}
	if (offered.empty())
		return;

	const std::vector<Status> added = part.set->add(process, requests);
	for (size_t at = 0; at < offered.size(); at++) {
		Status &outcome = outcomes[offered[at]];
		part.armed += added[at] && is_new[at];
		// A site is offered again when its text is swapped, which accounts for the copying.
		if (added[at] && !part.backend->traits().patches) {
			const bool swapped = is_swapped_text(process, requests[at].address);
			if (!outcome && outcome.error().code == ETXTBSY)
				misses_copies_ |= !swapped;
			else if (swapped && !is_new[at])
				misses_copies_ = false;
		}
		// A site whose semaphore is still to be mapped is offered again at that notice. A
		// kernel's own watch gives none for data.
		const bool too_early = !added[at] && added[at].error().code == ENOEXEC &&
				       part.backend->traits().fast && !router_.watches_cheaply();
		if (added[at] || too_early || part.backend->traits().general) {
			outcome = added[at];
		} else {
			add_refusal(outcome, added[at].error());
			waiting.push_back(offered[at]);
		}
	}
}

void RoutedSet::remove(const Process &process, const std::vector<uint64_t> &addresses)
{
	for (const Part &part : parts_)
		part.set->remove(process, addresses);
}

void RoutedSet::verify(const Process &process)
{
	for (const Part &part : parts_)
		part.set->verify(process);
}

bool RoutedSet::manages(pid_t pid, const Range &addresses) const
{
	return std::any_of(parts_.begin(), parts_.end(),
			   [&](const Part &part) { return part.set->manages(pid, addresses); });
}

bool RoutedSet::patches_code(pid_t pid) const
{
	return std::any_of(parts_.begin(), parts_.end(), [&](const Part &part) {
		return part.armed && part.set->patches_code(pid);
	});
}

void RoutedSet::count_hits(EventOpener &opener)
{
	for (const Part &part : parts_)
		part.set->count_hits(opener);
}

Result<uint64_t> RoutedSet::hits() const
{
	uint64_t total = 0;
	for (const Part &part : parts_)
		total += NEE_TRY(part.set->hits());
	return total;
}

Status RoutedSet::sample_hits(const std::shared_ptr<SampleOutlet> &outlet, EventOpener *opener)
{
	for (const Part &part : parts_)
		NEE_CHECK(part.set->sample_hits(outlet, opener));
	return {};
}

std::string_view RoutedSet::hit_in(const RawSample &sample)
{
	RawSample completed = sample;
	for (const Part &part : parts_)
		completed.raw = part.set->hit_in(completed);
	return completed.raw;
}

uint64_t RoutedSet::drain(const std::function<void(const DirectHit &)> &take)
{
	uint64_t lost = 0;
	for (const Part &part : parts_)
		lost += part.set->drain(take);
	return lost;
}

std::map<uint64_t, SiteTally> RoutedSet::take_tallies(bool last)
{
	std::map<uint64_t, SiteTally> tallies;
	for (const Part &part : parts_)
		tallies.merge(part.set->take_tallies(last));
	return tallies;
}

uint64_t RoutedSet::lost_samples() const
{
	uint64_t total = 0;
	for (const Part &part : parts_)
		total += part.set->lost_samples();
	return total;
}

// A general back end keeps no list of its sites, and so is asked last.
std::optional<HitCost> RoutedSet::hit_cost(uint64_t address)
{
	for (auto part = parts_.rbegin(); part != parts_.rend(); ++part) {
		if (const std::optional<HitCost> cost = part->set->hit_cost(address))
			return cost;
	}
	return std::nullopt;
}

std::vector<std::pair<const char *, SiteSet *>> RoutedSet::slow_parts() const
{
	std::vector<std::pair<const char *, SiteSet *>> slow;
	for (const Part &part : parts_) {
		if (const Backend::Traits traits = part.backend->traits();
		    part.armed && !traits.fast)
			slow.emplace_back(traits.site_noun, part.set.get());
	}
	return slow;
}

std::optional<RecordedEvent> RoutedSet::recorded_event() const
{
	for (const Part &part : parts_) {
		if (std::optional<RecordedEvent> event = part.set->recorded_event())
			return event;
	}
	// The file needs an event to hold the probe's name and layout, and the sets need its
	// rings. x86 never raises this one; perf would not give a dummy event a callchain.
	RecordedEvent silent{"software", format("config=%d", PERF_COUNT_SW_EMULATION_FAULTS), {}};
	silent.attr.type = PERF_TYPE_SOFTWARE;
	silent.attr.config = PERF_COUNT_SW_EMULATION_FAULTS;
	return silent;
}

bool RoutedSet::records_values()
{
	return std::any_of(parts_.begin(), parts_.end(),
			   [](const Part &part) { return part.set->records_values(); });
}

std::vector<uint64_t> RoutedSet::sites_with_callers() const
{
	std::vector<uint64_t> all;
	for (const Part &part : parts_) {
		const std::vector<uint64_t> sites = part.set->sites_with_callers();
		all.insert(all.end(), sites.begin(), sites.end());
	}
	return all;
}

void RoutedSet::add_to(SetReport &report) const
{
	for (const Part &part : parts_)
		part.set->add_to(report);
	if (homeless_)
		report.inexact.push_back("a site was given up: " + homeless_->message);
	if (misses_copies_)
		report.inexact.emplace_back(
			"the program may run copies of this code, whose calls were not counted");
}

Status RoutedSet::check_room() const
{
	const auto took_some = [](const Part &part) { return part.armed > 0; };
	if (!shortage_ || std::any_of(parts_.begin(), parts_.end() - 1, took_some))
		return {};
	return *shortage_;
}

std::string RoutedSet::describe() const
{
	std::string text;
	bool remarkable = false;
	for (const Part &part : parts_) {
		if (!part.armed)
			continue;
		remarkable |= !part.backend->traits().general && !part.backend->traits().fast;
		text += format("%s %" PRIu64 " %s%s", text.empty() ? "used" : " and", part.armed,
			       part.backend->traits().site_noun, part.armed == 1 ? "" : "s");
	}
	return remarkable ? text : std::string();
}

Result<std::unique_ptr<Router>> Router::open(const std::string &choice, bool in_place)
{
	std::vector<std::unique_ptr<Backend>> backends;
	std::optional<Error> unavailable;
	size_t unused = 0;
	for (const auto &kind : BACKENDS) {
		const bool used = choice.empty() ? !(in_place && kind.guards) : choice == kind.name;
		if (!used && !kind.guards)
			continue;
		if (Result<std::unique_ptr<Backend>> backend = kind.open()) {
			if (choice == kind.name)
				(*backend)->insist();
			backends.push_back(std::move(*backend));
			unused += !used;
		} else if (!unavailable) {
			unavailable = backend.error();
		}
	}
	if (backends.size() == unused)
		return unavailable.value_or(fail("no back end is called %s", choice.c_str()));
	auto router = std::make_unique<Router>(std::move(backends));
	router->unavailable_ = std::move(unavailable);
	router->unused_ = unused;
	return router;
}

Router::Router(std::vector<std::unique_ptr<Backend>> backends)
	: backends_(std::move(backends)), reader_(read_memory)
{
	for (auto backend = backends_.rbegin(); backend != backends_.rend(); ++backend)
		reader_ = [own = backend->get(), below = reader_](pid_t tid, uint64_t address,
								  void *buffer, size_t size) {
			return own->read(tid, address, buffer, size, below);
		};
}

Backend *Router::first_with(bool Backend::Traits::*trait) const
{
	for (size_t index = unused_; index < backends_.size(); index++) {
		if (backends_[index]->traits().*trait)
			return backends_[index].get();
	}
	return nullptr;
}

Result<std::unique_ptr<RoutedSet>> Router::create_set(const SetOptions &options)
{
	std::unique_ptr<RoutedSet> routed(new RoutedSet(*this));
	sets_.push_back(routed.get());
	SetOptions told = options;
	told.has_general = first_with(&Backend::Traits::general);
	for (size_t index = unused_; index < backends_.size(); index++) {
		Backend *backend = backends_[index].get();
		if (can_run(*backend, options.programs))
			routed->parts_.push_back({backend, NEE_TRY(backend->create_set(told))});
	}
	if (routed->parts_.empty())
		return fail("%s: a jump cannot run BPF; leave out --backend", options.name.c_str());
	return routed;
}

bool Router::runs_programs() const
{
	return first_with(&Backend::Traits::runs_programs);
}

template <typename Visit>
void Router::for_each_set(const Visit &visit)
{
	for (RoutedSet *routed : sets_) {
		for (RoutedSet::Part &part : routed->parts_)
			visit(*part.set);
	}
}

void Router::fork(pid_t parent, const Process &child)
{
	for_each_set([&](SiteSet &set) { set.fork(parent, child); });
}

void Router::remap(const Process &process, const Range &held)
{
	for (const auto &backend : backends_)
		backend->scan(process);
	for (RoutedSet *routed : sets_)
		routed->pass_on_given_up(process, held.size());
	for_each_set([&](SiteSet &set) { set.remap(process, held); });
}

void Router::exit(pid_t pid)
{
	for_each_set([&](SiteSet &set) { set.exit(pid); });
	for (const auto &backend : backends_)
		backend->exit(pid);
}

void Router::disown()
{
	for_each_set([](SiteSet &set) { set.disown(); });
}

bool Router::watches_cheaply() const
{
	return first_with(&Backend::Traits::watches);
}

Result<std::unique_ptr<Watch>> Router::watch(const WatchOptions &options)
{
	if (Backend *backend = first_with(&Backend::Traits::watches))
		return backend->watch(options);
	for (size_t index = unused_; index < backends_.size(); index++) {
		if (auto watch = backends_[index]->watch(options))
			return watch;
	}
	return watch_by_ptrace(options);
}

Result<EnclaveMonitor *> Router::enclave_monitor() const
{
	for (const auto &backend : backends_) {
		if (EnclaveMonitor *monitor = backend->enclave_monitor())
			return monitor;
	}
	return unavailable_.value_or(fail("enclave events need LWFP, which --backend rules out"));
}

EnclaveLister Router::enclave_lister() const
{
	const Result<EnclaveMonitor *> monitor = enclave_monitor();
	if (!monitor)
		return nullptr;
	return [monitor = *monitor](pid_t tid) { return monitor->enclaves(tid); };
}

bool holds_probe_code(std::string_view path)
{
	return is_stub_region(path);
}

std::vector<std::string> backend_names()
{
	std::vector<std::string> names;
	for (const auto &kind : BACKENDS)
		names.emplace_back(kind.name);
	return names;
}

std::vector<Ability> diagnose_backends()
{
	std::vector<Ability> abilities;
	for (const auto &kind : BACKENDS)
		abilities.push_back(kind.diagnose());
	return abilities;
}

} // namespace nee
