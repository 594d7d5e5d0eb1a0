// SPDX-License-Identifier: GPL-2.0
/*
 * The sites of one probe. Each gets a stub that counts, times or streams, as the set's Yield
 * asks. A function is timed by its stubs only if all its sites are jumps; otherwise those that
 * are stream their hits, for the tool to pair with the others'.
 */
#include "nee/backend/jump/jump_set.hpp"

#include <algorithm>
#include <cinttypes>
#include <list>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/backend/jump/call_timers.hpp"
#include "nee/backend/jump/hit_ring.hpp"
#include "nee/backend/site_runner.hpp"
#include "nee/base/text.hpp"
#include "nee/expr/statements.hpp"

namespace nee {
namespace {

// The stores of processes that have gone are read a while longer, for children that nobody saw.
constexpr size_t MOST_IDLE_STORES = 256;
constexpr size_t LEAST_CAPACITY = 64;
// Far apart for any two sets, and with the low bits clear, which choose a slot.
constexpr uint64_t SALT_STEP = 0x1e3779b97f400000;

enum class Job {
	Count,
	Time,
	Stream
};

struct Site {
	SiteRequest request;
	Expression statements; // the set's filter, and then its own
	Job job{};
};

using SiteRef = std::shared_ptr<const Site>;
using Emit = std::function<void(arch::StubBody &)>;

// The stores are those in which its next sites go.
struct ProcessSites {
	std::map<uint64_t, SiteRef> armed;
	std::map<uint64_t, Error> refused; // they stay with the back end that took them
	uint64_t mappings_version = 0;
	std::shared_ptr<HitCounters> counters;
	std::shared_ptr<CallTimers> timers;
	std::shared_ptr<HitRing> ring;
};

StubNeeds needs_of(const Site &site)
{
	StubNeeds needs;
	needs.clock = site.job != Job::Count;
	needs.ids = site.job == Job::Stream;
	needs.reads = arch::loads_by_system_call(site.statements);
	needs.scratch = needs.clock || needs.reads || uses_marks(site.statements);
	return needs;
}

bool only_counts(const Site &site)
{
	return site.job == Job::Count && !has_conditions(site.statements);
}

bool reads_segment(const Expression &statements)
{
	return std::any_of(statements.begin(), statements.end(),
			   [](const lwfp_filter_insn &insn) { return insn.op == LWFP_OP_SEGMENT; });
}

// Stores double, so that code which comes a function at a time needs few.
template <typename Store>
size_t next_capacity(const std::shared_ptr<Store> &last, size_t wanted)
{
	return std::max({wanted, LEAST_CAPACITY,
			 last && wanted < last->capacity() ? 2 * last->capacity() : 0});
}

class JumpSet final : public SiteSet {
public:
	JumpSet(JumpTargets &targets, SetOptions options, uint64_t number)
		: targets_(targets), options_(std::move(options)), salt_(number * SALT_STEP)
	{
	}

	std::vector<Status> add(const Process &process,
				const std::vector<SiteRequest> &requests) override
	{
		Pause pause(process);
		PatchedProcess &patched = targets_.of(process).patched;
		ProcessSites &own = processes_[process.pid()];
		std::vector<Status> outcomes(requests.size());
		Batch batch{pause, patched, own};
		for (size_t index = 0; index < requests.size(); index++) {
			const SiteRequest &request = requests[index];
			if (!is_kept(batch, request))
				batch.wanted.push_back({site_for(request), &outcomes[index]});
		}
		arm(batch);
		retire_idle_stores();
		return outcomes;
	}

	void remove(const Process &process, const std::vector<uint64_t> &addresses) override
	{
		const auto own = processes_.find(process.pid());
		if (own == processes_.end())
			return;
		PatchedProcess &patched = targets_.of(process).patched;
		for (const uint64_t address : addresses) {
			own->second.armed.erase(address);
			own->second.refused.erase(address);
			patched.detach(address, this);
			patched.take_back(address);
		}
		Pause pause(process);
		patched.commit(pause);
	}

	void verify(const Process &process) override
	{
		const auto own = processes_.find(process.pid());
		if (own == processes_.end() || process.gone())
			return;
		Pause pause(process);
		PatchedProcess &patched = targets_.of(process).patched;
		for (auto site = own->second.armed.begin(); site != own->second.armed.end();) {
			const uint64_t address = site->first;
			if (patched.is_armed(pause, address, this)) {
				++site;
				continue;
			}
			// Code that cannot be read has not been replaced, but has gone.
			char byte;
			overwritten_ += pause.reader()(address, &byte, 1);
			site = own->second.armed.erase(site);
		}
	}

	// The child has the jumps and the stores that its parent had at the fork.
	void fork(pid_t parent, const Process &child) override
	{
		targets_.fork(parent, child);
		const auto found = processes_.find(parent);
		if (found == processes_.end())
			return;
		ProcessSites &own = processes_[child.pid()] = found->second;
		const auto keep_if_mapped = [&](auto &store) {
			if (store && !store->block().is_in(child))
				store = nullptr;
		};
		keep_if_mapped(own.counters);
		keep_if_mapped(own.timers);
		keep_if_mapped(own.ring);
		if (own.ring)
			own.ring->add_writer(child);

		Pause pause(child);
		Batch batch{pause, targets_.of(child).patched, own};
		std::deque<Status> outcomes;
		for (const auto &[address, site] : own.armed) {
			char byte;
			if (!batch.patched.is_armed(pause, address, this) &&
			    pause.reader()(address, &byte, 1))
				batch.wanted.push_back({site, &outcomes.emplace_back()});
		}
		arm(batch);
		for (const Status &outcome : outcomes)
			failed_ += !outcome && outcome.error().code != ESRCH;
	}

	void remap(const Process &process, const Range &) override
	{
		const auto own = processes_.find(process.pid());
		if (own == processes_.end() || process.gone())
			return;
		const JumpTarget &target = targets_.of(process);
		confined_ |= makes_system_calls_ && target.scratch &&
			     !target.scratch->allows_system_calls();
		if (std::exchange(own->second.mappings_version, process.mappings_version()) ==
		    process.mappings_version())
			return;
		auto &armed = own->second.armed;
		for (auto site = armed.begin(); site != armed.end();)
			site = process.mapping_at(site->first) ? std::next(site)
							       : armed.erase(site);
	}

	void exit(pid_t pid) override { processes_.erase(pid); }

	// Its jumps stay valid in a copy of the code that is put at the same address.
	bool patches_code(pid_t) const override { return false; }

	Result<uint64_t> hits() const override
	{
		uint64_t total = retired_hits_;
		for (const auto &store : stores_)
			total += store->hits();
		return total;
	}

	Status sample_hits(const std::shared_ptr<SampleOutlet> &, EventOpener *) override
	{
		return {};
	}

	uint64_t drain(const std::function<void(const DirectHit &)> &take) override
	{
		if (!streams_)
			return 0;
		const Timing &timing = targets_.timing();
		uint64_t lost = 0;
		for (const auto &store : stores_)
			lost += store->drain(take, timing);
		return lost;
	}

	SiteTallies take_tallies(bool last) override
	{
		for (const auto &store : stores_)
			take_tallies_of(*store, last);
		return std::exchange(tallies_, {});
	}

	uint64_t lost_samples() const override { return 0; }
	bool records_values() override { return false; }

	void add_to(SetReport &report) const override
	{
		HitStore::Mishaps all = retired_mishaps_;
		for (const auto &store : stores_)
			all += store->mishaps();
		report.overwritten += overwritten_;
		report.failed += failed_;
		report.unreadable += all.unreadable;
		if (all.scribbled)
			report.inexact.emplace_back(
				"the program wrote over the memory in which its hits were kept");
		else if (all.missed)
			report.inexact.push_back(format(
				"%" PRIu64
				" hits were missed: too many calls were in progress, or the program gave up the TSC",
				all.missed));
		if (confined_)
			report.warnings.emplace_back(
				"the program confined itself with seccomp, after which jumps could read no memory; "
				"another --backend can");
	}

private:
	struct Wanted {
		SiteRef site;
		Status *outcome;
	};
	struct Batch {
		Pause &pause;
		PatchedProcess &patched;
		ProcessSites &own;
		std::vector<Wanted> wanted = {};
	};

	SiteRef site_for(const SiteRequest &request) const
	{
		Site site{request, options_.filter};
		if (!site.statements.empty())
			site.statements.push_back({LWFP_OP_REQUIRE, 0, 0});
		site.statements.insert(site.statements.end(), request.statements.begin(),
				       request.statements.end());
		site.job = options_.yield == Yield::Durations ? Job::Time
			   : options_.yield == Yield::Stream  ? Job::Stream
							      : Job::Count;
		if (site.job == Job::Count)
			site.statements = conditions_of(site.statements);
		return std::make_shared<Site>(std::move(site));
	}

	bool is_kept(Batch &batch, const SiteRequest &request) const
	{
		const auto found = batch.own.armed.find(request.address);
		if (found == batch.own.armed.end())
			return false;
		const SiteRequest &old = found->second->request;
		return old.cookie == request.cookie &&
		       bytes_of(old.statements) == bytes_of(request.statements) &&
		       batch.patched.is_armed(batch.pause, request.address, this);
	}

	Status check(Batch &batch, const Site &site)
	{
		const SiteRequest &request = site.request;
		if (!options_.inherit)
			return fail("a child inherits a jump, which --no-inherit forbids");
		if (options_.yield == Yield::Recording)
			return fail("a jump takes no samples");
		if (!request.windows)
			return fail("no jump can be proven safe in code of unknown shape");
		if (const auto before = batch.own.refused.find(request.address);
		    before != batch.own.refused.end())
			return before->second;
		NEE_CHECK(check_statements(site.statements));
		if (reads_segment(site.statements) && !arch::stubs_can_read_segments())
			return fail("a jump cannot read a thread-local without FSGSBASE");
		// A library's data is mapped after its code.
		const Mapping *data = batch.pause.process().mapping_at(request.semaphore);
		if (request.semaphore && !(data && data->writable && !data->shared))
			return fail("its semaphore is not in private, writable memory");
		return {};
	}

	Status place(Batch &batch, const Site &site) const
	{
		const SiteRequest &request = site.request;
		const uint32_t needed =
			arch::registers_read(site.statements) &
			~(1U << arch::STACK_POINTER | 1U << arch::INSTRUCTION_POINTER);
		const auto placement = NEE_TRY(batch.patched.place(batch.pause, request.address,
								   *request.windows, needed));
		if (placement.changed & needed)
			return fail(
				"a register that it needs has changed before the jump that is there");
		if (placement.stack_room < (only_counts(site)
						    ? arch::COUNTING_STACK_BYTES
						    : arch::stub_stack_bytes(site.statements)))
			return fail("its stack may have no room for a stub");
		return {};
	}

	// Runs `step` on each site that nothing has refused yet.
	template <typename Step>
	void for_each_left(Batch &batch, const Step &step)
	{
		for (const Wanted &wanted : batch.wanted) {
			if (*wanted.outcome && !(*wanted.outcome = step(*wanted.site)))
				refuse(batch, wanted.site->request.address,
				       wanted.outcome->error());
		}
	}

	void refuse(Batch &batch, uint64_t address, const Error &cause) const
	{
		batch.own.armed.erase(address);
		batch.own.refused.emplace(address, cause);
		batch.patched.detach(address, this);
		batch.patched.leave(address);
	}

	// Returns whether there were any to change.
	static bool stream_where_untimeable(Batch &batch)
	{
		std::set<uint64_t> entered, partial;
		for (const auto &[site, outcome] : batch.wanted) {
			if (site->request.call.entry)
				entered.insert(site->request.call.function);
			if (!*outcome || site->job != Job::Time)
				partial.insert(site->request.call.function);
		}
		bool changed = false;
		for (auto &[site, outcome] : batch.wanted) {
			const uint64_t function = site->request.call.function;
			if (!*outcome || site->job != Job::Time ||
			    (entered.count(function) && !partial.count(function)))
				continue;
			site = std::make_shared<Site>(
				Site{site->request, site->statements, Job::Stream});
			changed = true;
		}
		return changed;
	}

	void arm(Batch &batch)
	{
		for_each_left(batch, [&](const Site &site) { return check(batch, site); });
		for_each_left(batch, [&](const Site &site) {
			batch.pause.release_if_long();
			return targets_.provide(batch.pause, needs_of(site));
		});
		if (batch.wanted.size() > LEAST_CAPACITY)
			batch.pause.release();
		for_each_left(batch, [&](const Site &site) { return place(batch, site); });
		if (options_.yield == Yield::Durations)
			stream_where_untimeable(batch);
		write(batch);

		// A thread was in the way of one of a function's sites, or its code had changed.
		if (options_.yield != Yield::Durations)
			return;
		std::set<SiteRef> written;
		for (const Wanted &wanted : batch.wanted)
			written.insert(wanted.site);
		if (!stream_where_untimeable(batch))
			return;
		const auto is_written = [&](const Wanted &one) { return written.count(one.site); };
		batch.wanted.erase(
			std::remove_if(batch.wanted.begin(), batch.wanted.end(), is_written),
			batch.wanted.end());
		write(batch);
	}

	void write(Batch &batch)
	{
		const Status stored = provide_stores(batch);
		std::map<uint64_t, CallTimers::Timer> timers; // by function
		for (const auto &[site, outcome] : batch.wanted) {
			const SiteRequest &request = site->request;
			if (stored && *outcome && site->job == Job::Time && request.call.entry &&
			    !timers.count(request.call.function))
				timers[request.call.function] =
					batch.own.timers->add(request.cookie);
		}
		for (const auto &[site, outcome] : batch.wanted) {
			if (*outcome && stored)
				batch.patched.attach(site->request.address, this,
						     action_for(batch, site, timers));
		}
		for_each_left(batch, [&](const Site &) { return stored; });

		const PatchedProcess::Refusals refusals = batch.patched.commit(batch.pause);
		for_each_left(batch, [&](const Site &site) -> Status {
			const auto refusal = refusals.find(site.request.address);
			return refusal == refusals.end() ? Status() : refusal->second;
		});
		for (const auto &[site, outcome] : batch.wanted) {
			if (*outcome)
				batch.own.armed[site->request.address] = site;
		}
	}

	Status provide_stores(Batch &batch)
	{
		size_t counted = 0, timed = 0;
		uint32_t widest = 0;
		for (const auto &[site, outcome] : batch.wanted) {
			if (!*outcome)
				continue;
			counted += site->job == Job::Count;
			timed += site->job == Job::Time && site->request.call.entry;
			if (site->job == Job::Stream)
				widest = std::max(widest, arch::HitShape(site->statements).cells);
			makes_system_calls_ |= needs_of(*site).reads;
		}
		ProcessSites &own = batch.own;
		const Mapper mapper = batch.pause.mapper();
		const Owner &owner = targets_.owner();
		if (options_.yield == Yield::Total && counted && !own.counters)
			own.counters = keep(NEE_TRY(HitCounters::map(mapper, owner, 1)));
		if (options_.yield == Yield::Totals &&
		    counted > (own.counters ? own.counters->room() : 0))
			own.counters = keep(NEE_TRY(HitCounters::map(
				mapper, owner, next_capacity(own.counters, counted))));
		if (timed > (own.timers ? own.timers->room() : 0))
			own.timers = keep(NEE_TRY(CallTimers::map(mapper, owner,
								  next_capacity(own.timers, timed),
								  batch.pause.process().pid())));
		if (widest && !own.ring) {
			own.ring = keep(NEE_TRY(HitRing::map(mapper, owner, widest)));
			own.ring->add_writer(batch.pause.process());
			streams_ = true;
		}
		return {};
	}

	template <typename Store>
	std::shared_ptr<Store> keep(std::shared_ptr<Store> store)
	{
		stores_.push_back(store);
		return store;
	}

	// An action holds its store, which is so known to be in use.
	StubAction action_for(Batch &batch, const SiteRef &site,
			      const std::map<uint64_t, CallTimers::Timer> &timers) const
	{
		const SiteRequest &request = site->request;
		ProcessSites &own = batch.own;
		std::shared_ptr<const HitStore> store;
		Emit emit;
		if (site->job == Job::Count) {
			const arch::Sharded counter = options_.yield == Yield::Total
							      ? own.counters->at(0)
							      : own.counters->add(request.cookie);
			store = own.counters;
			if (only_counts(*site))
				return {[store, counter](arch::Emitter &code, arch::StubSite) {
						arch::emit_counting(code, counter);
					},
					request.semaphore};
			emit = [counter](arch::StubBody &body) { body.count(counter); };
		} else if (site->job == Job::Time) {
			store = own.timers;
			emit = [site,
				timer = timers.at(request.call.function)](arch::StubBody &body) {
				emit_timing(body, site->request.call, timer);
			};
		} else {
			const uint32_t number = own.ring->add_site(request.address, request.cookie,
								   site->statements);
			store = own.ring;
			emit = [ring = own.ring.get(), number](arch::StubBody &body) {
				ring->emit(body, number);
			};
		}

		arch::StubSite memory;
		memory.salt = salt_;
		store->describe(memory);
		if (const auto &scratch = targets_.of(batch.pause.process()).scratch)
			scratch->describe(memory);
		return {[store, site, emit, memory](arch::Emitter &code, arch::StubSite where) {
				arch::StubSite whole = memory;
				whole.address = where.address;
				whole.pushed = where.pushed;
				whole.routines = where.routines;
				arch::StubBody body(code, whole, site->statements);
				emit(body);
				body.finish();
			},
			request.semaphore};
	}

	void take_tallies_of(HitStore &store, bool last)
	{
		if (options_.yield == Yield::Totals)
			store.take_tallies(tallies_, nullptr, last);
		else if (options_.yield == Yield::Durations)
			store.take_tallies(tallies_, &targets_.timing(), last);
	}

	void retire_idle_stores()
	{
		const auto is_idle = [](const auto &store) { return store.use_count() == 1; };
		if (stores_.size() <= MOST_IDLE_STORES)
			return;
		size_t idle = std::count_if(stores_.begin(), stores_.end(), is_idle);
		for (auto store = stores_.begin(); idle > MOST_IDLE_STORES; idle--) {
			store = std::find_if(store, stores_.end(), is_idle);
			take_tallies_of(**store, true);
			retired_hits_ += (*store)->hits();
			retired_mishaps_ += (*store)->mishaps();
			store = stores_.erase(store);
		}
	}

	JumpTargets &targets_;
	const SetOptions options_;
	const uint64_t salt_;
	std::map<pid_t, ProcessSites> processes_;
	std::list<std::shared_ptr<HitStore>> stores_; // oldest first
	SiteTallies tallies_;
	uint64_t retired_hits_ = 0;
	HitStore::Mishaps retired_mishaps_;
	uint64_t overwritten_ = 0;
	uint64_t failed_ = 0;
	bool streams_ = false;
	bool makes_system_calls_ = false;
	bool confined_ = false;
};

} // namespace

std::unique_ptr<SiteSet> create_jump_set(JumpTargets &targets, const SetOptions &options,
					 uint64_t number)
{
	return std::make_unique<JumpSet>(targets, options, number);
}

} // namespace nee
