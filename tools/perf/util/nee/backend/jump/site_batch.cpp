// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/site_batch.hpp"

#include <algorithm>
#include <cerrno>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/arch/x86_64/stubs/stub_cpu.hpp"
#include "nee/backend/jump/enclave/enclave_sites.hpp"
#include "nee/backend/jump/enclave/enclave_users.hpp"
#include "nee/backend/site_runner.hpp"
#include "nee/expr/statements.hpp"
#include "nee/target/status_file.hpp"

namespace nee {
namespace {

using Job = JumpSite::Job;

// So few take less time to place than a second stop would.
constexpr size_t FEW_SITES = 64;
constexpr size_t LEAST_CAPACITY = 64;

bool only_counts(const JumpSite &site)
{
	return site.job == Job::Count && !has_conditions(site.statements);
}

bool reads_segment(const Expression &statements)
{
	return std::any_of(statements.begin(), statements.end(),
			   [](const lwfp_filter_insn &insn) { return insn.op == LWFP_OP_SEGMENT; });
}

bool stubs_time_calls(const SetOptions &options)
{
	return options.yield == Yield::Durations && arch::stubs_can_read_segments();
}

arch::StackWanted stack_wanted(const SetOptions &options)
{
	return {options.sample.stack_bytes, options.sample.frames};
}

StubNeeds needs_of(const JumpSite &site, const SetOptions &options)
{
	StubNeeds needs;
	needs.clock = site.job != Job::Count;
	needs.ids = site.job == Job::Stream && !site.in_enclave;
	needs.reads = arch::loads_by_system_call(site.statements) || stack_wanted(options).any();
	needs.scratch = needs.clock || needs.reads || uses_marks(site.statements);
	return needs;
}

// Stores double, so that code which comes a function at a time needs few. Zero if the last has
// room.
template <typename Store>
size_t next_capacity(const std::shared_ptr<Store> &last, size_t wanted)
{
	if (wanted <= (last ? last->room() : 0))
		return 0;
	return std::max(
		{wanted, LEAST_CAPACITY, last && wanted < FEW_SITES ? 2 * last->capacity() : 0});
}

} // namespace

std::optional<uid_t> present_user(const Process &process)
{
	const auto status = read_file(format("/proc/%d/status", process.live_thread()));
	return status ? std::optional(uid_t(status_number(*status, "Uid:"))) : std::nullopt;
}

SiteBatch::SiteBatch(JumpProbe &probe, const Process &process, ProcessSites &sites)
	: probe_(probe), pause_(process), patched_(probe.targets.of(process).patched),
	  hazards_(probe.targets.of(process).hazards), sites_(sites)
{
}

bool SiteBatch::is_armed(uint64_t address)
{
	return patched_.is_armed(pause_, address, &probe_);
}

bool SiteBatch::is_readable(uint64_t address)
{
	char byte;
	return pause_.reader()(address, &byte, sizeof(byte));
}

void SiteBatch::add(const SiteRequest &request, Status &outcome)
{
	if (const auto old = sites_.armed.find(request.address);
	    old != sites_.armed.end() && old->second->request.cookie == request.cookie &&
	    bytes_of(old->second->request.statements) == bytes_of(request.statements) &&
	    is_armed(request.address))
		return;

	const auto yield = probe_.options.yield;
	JumpSite site{request, probe_.options.filter};
	site.in_enclave = is_in_enclave(pause_.process(), request.address);
	if (!site.statements.empty())
		site.statements.push_back({LWFP_OP_REQUIRE, 0, 0});
	site.statements.insert(site.statements.end(), request.statements.begin(),
			       request.statements.end());
	if (yield == Yield::Total || yield == Yield::Totals)
		site.statements = conditions_of(site.statements);
	else if (stubs_time_calls(probe_.options) && !site.in_enclave)
		site.job = Job::Time;
	else
		site.job = Job::Stream;
	add(std::make_shared<JumpSite>(std::move(site)), outcome);
}

void SiteBatch::add(std::shared_ptr<const JumpSite> site, Status &outcome)
{
	wanted_.push_back({std::move(site), &outcome});
}

// Runs `step` on each site that nothing has refused yet.
template <typename Step>
void SiteBatch::for_each_left(const Step &step)
{
	for (const auto &[site, outcome] : wanted_) {
		if (!*outcome || (*outcome = step(*site)))
			continue;
		const uint64_t address = site->request.address;
		sites_.armed.erase(address);
		patched_.detach(address, &probe_);
		// It is offered again, unless another back end takes it.
		if (outcome->error().code == ENOEXEC)
			continue;
		sites_.refused.emplace(address, outcome->error());
		patched_.leave(address);
	}
}

void SiteBatch::arm()
{
	// The first time, this takes milliseconds, for which the process need not be stopped.
	if (stubs_time_calls(probe_.options) && !wanted_.empty() && check_tsc())
		timing_ = &probe_.targets.timing();
	for_each_left([&](const JumpSite &site) { return check(site); });
	for_each_left([&](const JumpSite &site) { return provide(site); });
	if (wanted_.size() > FEW_SITES)
		pause_.release();
	for_each_left([&](const JumpSite &site) { return place(site); });
	stream_where_untimeable();
	keep_functions_whole();
	write();
	keep_functions_whole();

	// A thread was in the way of one of a function's sites, or its code had changed.
	wanted_ = stream_where_untimeable();
	if (!wanted_.empty())
		write();
}

Status SiteBatch::check(const JumpSite &site) const
{
	const SiteRequest &request = site.request;
	if (!probe_.options.inherit)
		return fail("a child inherits a jump, which --no-inherit forbids");
	if (!request.windows)
		return fail("no jump can be proven safe in code of unknown shape");
	if (const auto before = sites_.refused.find(request.address);
	    before != sites_.refused.end())
		return before->second;
	NEE_CHECK(check_statements(site.statements));
	if (reads_segment(site.statements) && !arch::stubs_can_read_segments())
		return fail("a jump cannot read a thread-local without FSGSBASE");
	if (site.in_enclave) {
		NEE_CHECK(check_enclave_site(site, probe_.options));
		const Process &process = pause_.process();
		NEE_CHECK(library_os_of(process, request));
		const auto [known, is_new] =
			private_enclaves_.try_emplace(process.mapping_at(request.address)->start);
		if (is_new)
			known->second = check_enclave_is_private(process, request.address);
		return known->second;
	}
	if (!request.semaphore)
		return {};
	if (patched_.is_left(request.address))
		return fail("another back end has it");
	// A library's data is mapped after its code.
	if (const Mapping *data = pause_.process().mapping_at(request.semaphore);
	    !data || !data->writable || data->shared)
		return Error{"its semaphore is not in private, writable memory", ENOEXEC};
	return {};
}

WindowLimits SiteBatch::limits_for(const JumpSite &site)
{
	WindowLimits limits = pause_.window_limits(
		arch::state_read(site.statements) |
		(site.job == Job::Count ? 0 : 1U << arch::STACK_POINTER) |
		(stack_wanted(probe_.options).any() ? arch::UNWINDING_REGISTERS : 0));
	limits.timed = probe_.options.yield == Yield::Durations;
	limits.may_copy_code = hazards_.may_copy(pause_.process(), site.request.address);
	return limits;
}

Status SiteBatch::check_hazards(const JumpSite &site)
{
	NEE_CHECK(hazards_.check(pause_.process(), needs_of(site, probe_.options)));
	const WindowLimits limits = limits_for(site);
	if (!limits.may_copy_code)
		return {};
	const Result<JumpWindow> window = site.request.windows->find(site.request.address, limits);
	return window || window.error().code != ETXTBSY ? Status() : window.error();
}

Status SiteBatch::place(const JumpSite &site)
{
	const SiteRequest &request = site.request;
	const auto placement = NEE_TRY(
		patched_.place(pause_, request.address, *request.windows, limits_for(site)));
	if (placement.stack_room < (only_counts(site) ? arch::COUNTING_STACK_BYTES
						      : arch::stub_stack_bytes(site.statements)))
		return fail("its stack may have no room for a stub");
	return {};
}

// Returns those that it has changed.
std::vector<SiteBatch::Wanted> SiteBatch::stream_where_untimeable()
{
	std::vector<Wanted> changed;
	if (probe_.options.yield != Yield::Durations)
		return changed;
	std::set<uint64_t> entered, partial;
	for (const auto &[site, outcome] : wanted_) {
		if (site->request.call.entry ||
		    sites_.lasting_timers.count(site->request.call.function))
			entered.insert(site->request.call.function);
		if (!*outcome || site->job != Job::Time)
			partial.insert(site->request.call.function);
	}
	for (auto &[site, outcome] : wanted_) {
		const uint64_t function = site->request.call.function;
		if (!*outcome || site->job != Job::Time ||
		    (entered.count(function) && !partial.count(function)))
			continue;
		site = std::make_shared<JumpSite>(
			JumpSite{site->request, site->statements, Job::Stream});
		changed.push_back({site, outcome});
	}
	return changed;
}

// Each back end keeps its own marks. And in an enclave, another's hits have the thread's real id,
// and so cannot be paired with a jump's.
void SiteBatch::keep_functions_whole()
{
	const auto is_tied = [&](const JumpSite &site) {
		return uses_marks(site.statements) ||
		       (site.in_enclave && probe_.options.yield == Yield::Durations);
	};
	std::map<uint64_t, Error> refused; // by function
	bool changed = false;
	for (const auto &[site, outcome] : wanted_) {
		if (!*outcome && is_tied(*site))
			refused.emplace(site->request.call.function, outcome->error());
	}
	for_each_left([&](const JumpSite &site) -> Status {
		const auto refusal = refused.find(site.request.call.function);
		if (refusal == refused.end() || !is_tied(site))
			return {};
		changed |= is_armed(site.request.address);
		return refusal->second;
	});
	if (changed)
		patched_.commit(pause_);
	if (wanted_.size() > FEW_SITES)
		pause_.release();
}

// The first call may commit guards, and so must come before any site is placed.
Status SiteBatch::provide(const JumpSite &site)
{
	const StubNeeds needs = needs_of(site, probe_.options);
	const auto [known, is_new] = provided_.try_emplace(
		std::tuple(needs.scratch, needs.clock, needs.ids, needs.reads));
	if (is_new)
		known->second = probe_.targets.provide(pause_, needs);
	probe_.reads_by_system_call |= known->second && needs.reads;
	if (!known->second || !site.in_enclave)
		return known->second;
	const LibraryOs *os = NEE_TRY(library_os_of(pause_.process(), site.request));
	if (os && !guarded_)
		guarded_ = LibraryOsGuard::install(pause_, patched_, probe_.targets.owner(), *os);
	return os ? *guarded_ : Status();
}

void SiteBatch::write()
{
	for_each_left([&](const JumpSite &site) { return provide(site); });
	const Status stored = provide_stores();
	for_each_left([&](const JumpSite &) { return stored; });
	if (wanted_.size() > FEW_SITES)
		pause_.release();

	FunctionTimers timers;
	for (const auto &[site, outcome] : wanted_) {
		const CallEnd &call = site->request.call;
		FunctionTimers &own = call.has_versions ? sites_.lasting_timers : timers;
		if (*outcome && site->job == Job::Time && call.entry && !own.count(call.function))
			own[call.function] = {sites_.timers,
					      sites_.timers->add(site->request.cookie,
								 timing_->toll_ticks,
								 timing_->clock.ns_per_tick())};
	}
	for (const auto &[site, outcome] : wanted_) {
		if (!*outcome)
			continue;
		StubAction action = action_for(site, timers);
		action.is_probe = true;
		patched_.attach(site->request.address, &probe_, std::move(action));
	}

	const PatchedProcess::Refusals refusals = patched_.commit(pause_);
	for_each_left([&](const JumpSite &site) -> Status {
		const auto refusal = refusals.find(site.request.address);
		return refusal == refusals.end() ? Status() : refusal->second;
	});
	for (const auto &[site, outcome] : wanted_) {
		if (*outcome)
			sites_.armed[site->request.address] = site;
	}
}

Status SiteBatch::provide_stores()
{
	const SetOptions &options = probe_.options;
	size_t counted = 0, timed = 0;
	uint32_t widest = 0;
	bool in_enclave = false;
	for (const auto &[site, outcome] : wanted_) {
		if (!*outcome)
			continue;
		in_enclave |= site->in_enclave;
		counted += site->job == Job::Count;
		timed += site->job == Job::Time && site->request.call.entry;
		if (site->job == Job::Stream)
			widest = std::max(
				widest,
				arch::HitShape(site->statements, stack_wanted(options)).cells);
	}

	const auto mapper = pause_.mapper();
	const Owner &owner = probe_.targets.owner();
	const size_t counters = options.yield == Yield::Total
					? counted && !sites_.counters
					: next_capacity(sites_.counters, counted);
	if (counters)
		probe_.stores.add(sites_.counters =
					  NEE_TRY(HitCounters::map(mapper, owner, counters)));
	if (const size_t timers = next_capacity(sites_.timers, timed))
		probe_.stores.add(sites_.timers = NEE_TRY(CallTimers::map(mapper, owner, timers,
									  pause_.process().pid())));
	if (widest && !sites_.ring) {
		sites_.ring = NEE_TRY(in_enclave ? map_enclave_ring(mapper, owner, widest)
						 : HitRing::map(mapper, owner, widest,
								options.sample.ring_bytes));
		probe_.stores.add(sites_.ring);
		sites_.ring->add_writer(pause_.process());
		sites_.ring_user = present_user(pause_.process()).value_or(0);
	}
	return {};
}

// An action holds its store, which is so known to be in use.
StubAction SiteBatch::action_for(const std::shared_ptr<const JumpSite> &site,
				 const FunctionTimers &timers)
{
	const SiteRequest &request = site->request;
	std::shared_ptr<const HitStore> store;
	std::function<void(arch::StubBody &)> emit;
	uint32_t number = 0;
	if (site->job == Job::Count) {
		const arch::Sharded counter = probe_.options.yield == Yield::Total
						      ? sites_.counters->at(0)
						      : sites_.counters->add(request.cookie);
		store = sites_.counters;
		const auto count = [store, counter](arch::Emitter &code, arch::StubSite) {
			arch::emit_counting(code, counter);
		};
		const arch::Sharded first = sites_.counters->at(0);
		number = counter.address - first.address;
		if (only_counts(*site))
			return site->in_enclave ? enclave_counting(store, first, number)
						: StubAction{count, request.semaphore};
		emit = [own = site->in_enclave ? first : counter](arch::StubBody &body) {
			body.count(own);
		};
	} else if (site->job == Job::Time) {
		const auto &own = (request.call.has_versions ? sites_.lasting_timers : timers)
					  .at(request.call.function);
		store = own.first;
		emit = [call = request.call, timer = own.second](arch::StubBody &body) {
			emit_timing(body, call, timer);
		};
	} else {
		number = sites_.ring->add_site(
			request.address, request.cookie,
			arch::HitShape(site->statements, stack_wanted(probe_.options)));
		store = sites_.ring;
		emit = [ring = sites_.ring.get(), number, period = probe_.options.sample.period,
			among_timers = stubs_time_calls(probe_.options) &&
				       !site->in_enclave](arch::StubBody &body) {
			if (among_timers)
				body.add_unknown_toll();
			ring->emit(body, number, period);
		};
	}

	arch::StubSite memory;
	memory.salt = probe_.salt;
	store->describe(memory);
	if (const auto &scratch = probe_.targets.of(pause_.process()).scratch)
		scratch->describe(memory);
	if (site->in_enclave)
		return enclave_action(*site, store, memory, number, emit);
	const auto emit_body = [store, site, emit, memory](arch::Emitter &code,
							   arch::StubSite where) {
		arch::StubSite whole = memory;
		whole.address = where.address;
		whole.pushed = where.pushed;
		whole.routines = where.routines;
		arch::StubBody body(code, whole, site->statements);
		emit(body);
		body.finish();
	};
	return {emit_body, request.semaphore};
}

} // namespace nee
