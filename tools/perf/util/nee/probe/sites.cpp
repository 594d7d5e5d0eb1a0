// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/sites.hpp"

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <unordered_set>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/probe/enclave_events.hpp"

namespace nee {
namespace {

bool is_executable(const Process &process, uint64_t address)
{
	const Mapping *mapping = process.mapping_at(address);
	return mapping && mapping->executable;
}

template <typename T, typename Predicate>
void keep_if(std::vector<T> &items, Predicate keep)
{
	items.erase(std::remove_if(items.begin(), items.end(), std::not_fn(keep)), items.end());
}

} // namespace

void Sites::update(const ProcessCode &code, const std::vector<CodeChange> &changes,
		   const ScanReason &reason)
{
	const Process &process = code.process();
	const bool remapped = std::exchange(mappings_version_, process.mappings_version()) !=
				      process.mappings_version() ||
			      reason.held.size();
	if (probe_->is_bare_address()) {
		if (remapped)
			update_address(code, reason);
		return;
	}

	Candidates due = apply(code, changes, reason);
	if (remapped)
		due = all_due(reason);
	keep_if(due, [&](Candidate *candidate) { return is_live_code(code, *candidate, reason); });
	prefer_literal_matches(due);
	keep_if(due, [&](Candidate *candidate) { return plan(code, *candidate); });
	remove_released(process, due);
	arm(code, due, reason);
}

// The program runs on, and may free code just before the back ends look at it. They take back
// the count of a site that is then removed.
void Sites::verify(const ProcessCode &code)
{
	remove_dead(code);
	probe_->set().verify(code.process());
	remove_dead(code);
}

void Sites::remove_dead(const ProcessCode &code)
{
	for (auto &[unit, candidates] : candidates_) {
		for (Candidate &candidate : candidates) {
			if (candidate.state == State::Armed &&
			    candidate.guard.has_died(code, *unit))
				release_dead(code, candidate);
		}
	}
	remove_released(code.process(), {});
}

bool Sites::armed_in(const Range &addresses) const
{
	if (address_state_ == State::Armed)
		return addresses.holds(*probe_->spec().address);
	const auto first = users_.lower_bound(addresses.start);
	return first != users_.end() && first->first < addresses.end;
}

bool Sites::armed_only_in_images() const
{
	return armed_in(ALL_ADDRESSES) &&
	       std::all_of(candidates_.begin(), candidates_.end(),
			   [](const auto &matched) { return bool(matched.first->source->elf); });
}

std::vector<uint64_t> Sites::armed_in_images() const
{
	if (address_state_ == State::Armed)
		return {*probe_->spec().address};
	std::vector<uint64_t> addresses;
	for (const auto &[unit, candidates] : candidates_) {
		for (const Candidate &candidate : candidates) {
			if (!unit->source->elf || candidate.state != State::Armed)
				continue;
			for (const SiteRequest &request : candidate.requests)
				addresses.push_back(request.address);
		}
	}
	std::sort(addresses.begin(), addresses.end());
	return addresses;
}

// Returns the new candidates whose code has not gone again already.
Sites::Candidates Sites::apply(const ProcessCode &code, const std::vector<CodeChange> &changes,
			       const ScanReason &reason)
{
	std::unordered_set<const CodeUnit *> added;
	for (const auto &[is_new, unit] : changes) {
		if (is_new) {
			for (const Match &match : probe_->matches(*unit)) {
				candidates_[unit.get()].push_back({match, unit});
				added.insert(unit.get());
			}
		} else if (auto dead = candidates_.extract(unit.get())) {
			// It came and went between two scans, and may have been called.
			const bool missed = added.erase(unit.get()) &&
					    !reason.held.holds(unit->start) &&
					    is_executable(code.process(), unit->start);
			for (Candidate &candidate : dead.mapped()) {
				if (missed)
					note_unit(code, candidate, true, reason.since);
				release_dead(code, candidate);
			}
		}
	}

	Candidates fresh;
	for (const CodeUnit *unit : added) {
		for (Candidate &candidate : candidates_[unit])
			fresh.push_back(&candidate);
	}
	return fresh;
}

// All that wait, and those whose sites the back end may not have: an ELF can be loaded anew at
// the same address, and a parent can have been armed after it forked.
Sites::Candidates Sites::all_due(const ScanReason &reason)
{
	Candidates due;
	for (auto &[unit, candidates] : candidates_) {
		for (Candidate &candidate : candidates) {
			const auto remapped = [&](const SiteRequest &request) {
				return reason.held.holds(request.address) ||
				       (request.semaphore && reason.held.holds(request.semaphore));
			};
			const std::vector<SiteRequest> &sites = candidate.requests;
			const bool maybe_missing =
				reason.forked ||
				(unit->source->elf &&
				 std::any_of(sites.begin(), sites.end(), remapped));
			if (candidate.state == State::Waiting ||
			    (candidate.state == State::Armed && maybe_missing))
				due.push_back(&candidate);
		}
	}
	return due;
}

bool Sites::is_live_code(const ProcessCode &code, Candidate &candidate, const ScanReason &reason)
{
	const Symbol &symbol = candidate.symbol;
	if (symbol.kind == Symbol::Kind::Data) {
		probe_->status().note_data(*candidate.unit, symbol.name);
		candidate.state = State::Dropped;
		return false;
	}
	const Result<FunctionGuard::State> state =
		candidate.guard.check(code, *candidate.unit, symbol.address);
	const CodeUnit &unit = *candidate.unit;
	// It was made and died between two scans, and may have been called.
	if (!std::exchange(candidate.checked, true) && state &&
	    *state == FunctionGuard::State::Dead && !unit.held &&
	    !reason.held.holds(symbol.address))
		note_unit(code, candidate, true, reason.since);
	if (!state)
		note_refusal(candidate, symbol.address, state.error());
	if (!state || *state == FunctionGuard::State::Dead)
		release(candidate);
	else if (*state == FunctionGuard::State::NotExecutable)
		probe_->status().note_data(*candidate.unit, symbol.name);
	return state && *state == FunctionGuard::State::Alive;
}

// Names such as operator* and JS:*f hold a glob's characters. Once one is found to spell
// something exactly, it is no longer taken for a glob.
void Sites::prefer_literal_matches(Candidates &live)
{
	const auto is_literal = [](const Candidate *one) { return one->fit != Fit::Glob; };
	if (!has_literal_match_ && std::any_of(live.begin(), live.end(), is_literal)) {
		has_literal_match_ = true;
		for (auto &[unit, candidates] : candidates_) {
			for (Candidate &candidate : candidates) {
				if (is_literal(&candidate))
					continue;
				if (candidate.state == State::Armed)
					probe_->status().mark_gap(
						std::string(candidate.symbol.name) +
							" was counted until a closer match for the name appeared",
						function_of(candidate));
				release(candidate);
			}
		}
	}
	if (!has_literal_match_)
		return;
	for (Candidate *candidate : live) {
		if (!is_literal(candidate))
			release(*candidate);
	}
	keep_if(live, is_literal);
}

bool Sites::plan(const ProcessCode &code, Candidate &candidate)
{
	if (!candidate.requests.empty())
		return true;
	auto requests = probe_->requests(code, *candidate.unit, candidate);
	if (requests) {
		candidate.requests = std::move(*requests);
		return true;
	}
	note_refusal(candidate, candidate.symbol.address + probe_->spec().offset, requests.error());
	release(candidate);
	return false;
}

void Sites::release(Candidate &candidate)
{
	if (std::exchange(candidate.state, State::Dropped) != State::Armed)
		return;
	for (const SiteRequest &request : std::exchange(candidate.requests, {})) {
		if (!--users_[request.address]) {
			users_.erase(request.address);
			released_.push_back(request.address);
		}
	}
}

// A site that new code wants again stays armed, so that it misses no call. That is not needed
// where the runtime waits for us.
void Sites::remove_released(const Process &process, const Candidates &wanted)
{
	if (released_.empty())
		return;
	std::unordered_set<uint64_t> again;
	for (const Candidate *candidate : wanted) {
		if (candidate->unit->held)
			continue;
		for (const SiteRequest &request : candidate->requests)
			again.insert(request.address);
	}
	const size_t count = released_.size();
	keep_if(released_, [&](uint64_t address) { return !again.count(address); });
	if (released_.size() < count)
		probe_->set().verify(process);
	probe_->set().remove(process, std::exchange(released_, {}));
}

std::vector<Status> Sites::add(const Process &process, const std::vector<SiteRequest> &requests)
{
	std::vector<Status> outcomes = probe_->set().add(process, requests);
	for (size_t index = 0; index < requests.size(); index++) {
		if (Status &outcome = outcomes[index]; !outcome)
			outcome = explain_in_enclave(process, requests[index].address,
						     outcome.error());
	}
	return outcomes;
}

void Sites::arm(const ProcessCode &code, const Candidates &wanted, const ScanReason &reason)
{
	// Aliases share their sites, and the first speaks for them.
	std::unordered_map<uint64_t, size_t> index_of;
	std::vector<SiteRequest> requests;
	std::vector<const Candidate *> firsts;
	for (const Candidate *candidate : wanted) {
		for (const SiteRequest &request : candidate->requests) {
			const auto [at, is_new] =
				index_of.try_emplace(request.address, requests.size());
			if (!is_new) {
				probe_->share_site(requests[at->second], request);
				continue;
			}
			requests.push_back(request);
			firsts.push_back(candidate);
		}
	}
	const std::vector<Status> outcomes = add(code.process(), requests);
	// Code that is being patched is not executable for the moment.
	const auto try_later = [&](const SiteRequest &request) {
		const Status &armed = outcomes[index_of[request.address]];
		return !armed && armed.error().code == ENOEXEC;
	};

	for (size_t index = 0; index < requests.size(); index++) {
		const uint64_t address = requests[index].address;
		const Candidate &first = *firsts[index];
		const Status &armed = outcomes[index];
		const bool in_time = reason.held.holds(address) || users_.count(address) ||
				     first.unit->held ||
				     (reason.files_held && first.unit->source->comes_with_notice);
		if (armed)
			note_unit(code, first, !in_time, reason.since);
		else if (!try_later(requests[index]) && first.state == State::Waiting)
			note_refusal(first, address, armed.error());
	}
	for (Candidate *candidate : wanted) {
		std::vector<SiteRequest> &own = candidate->requests;
		if (candidate->state != State::Waiting ||
		    std::any_of(own.begin(), own.end(), try_later))
			continue;
		keep_if(own, [&](const SiteRequest &request) {
			return bool(outcomes[index_of[request.address]]);
		});
		candidate->state = own.empty() ? State::Dropped : State::Armed;
		if (!own.empty())
			probe_->status().note_armed(candidate->unit.get(), candidate->symbol.name,
						    own.size(), function_of(*candidate));
		for (const SiteRequest &request : own)
			users_[request.address]++;
	}
}

void Sites::update_address(const ProcessCode &code, const ScanReason &reason)
{
	const uint64_t address = *probe_->spec().address;
	const Mapping *mapping = code.process().mapping_at(address);
	if (address_state_ == State::Dropped || !mapping || !mapping->executable)
		return;
	const auto instruction = [&] {
		return code.process().read({address, address + MAX_INSTRUCTION_BYTES});
	};
	if (address_state_ == State::Armed) {
		// Its code may have been swapped for a copy, which lacks the site.
		if (reason.held.holds(address) && instruction() == address_code_)
			add(code.process(), {address_request_});
		return;
	}
	if (!probe_->means_same_code(*mapping))
		return;

	address_code_ = instruction();
	const Result<SiteRequest> request = probe_->request_at_address(code);
	const Status armed = request ? add(code.process(), {*request}).front() : request.error();
	address_state_ = armed ? State::Armed : State::Dropped;
	if (!armed)
		return probe_->status().note_refusal(format("%#" PRIx64, address), armed.error());
	address_request_ = *request;
	probe_->status().note_armed(nullptr, {}, 1);
	if (!reason.held.holds(address))
		probe_->status().note_late(reason.since);
}

void Sites::note_refusal(const Candidate &candidate, uint64_t address, const Error &error)
{
	probe_->status().note_refusal(format("%#" PRIx64 " in %s (%s)", address,
					     std::string(candidate.symbol.name).c_str(),
					     candidate.unit->source->path.c_str()),
				      error, function_of(candidate));
}

size_t Sites::function_of(const Candidate &candidate) const
{
	return probe_->function_of(*candidate.unit, candidate.symbol);
}

void Sites::note_unit(const ProcessCode &code, const Candidate &candidate, bool late,
		      uint64_t since)
{
	const CodeUnit &unit = *candidate.unit;
	if (late)
		probe_->status().note_late(unit.born ? unit.born : since, function_of(candidate));
	if (!unit.source->elf && probe_->counts_calls())
		note_caveats(runtime_of(unit).caveats(code, unit, late), function_of(candidate));
}

void Sites::release_dead(const ProcessCode &code, Candidate &candidate)
{
	const CodeUnit &unit = *candidate.unit;
	if (candidate.state == State::Armed && !unit.source->elf && probe_->counts_calls())
		note_caveats(runtime_of(unit).caveats_at_death(code, unit), function_of(candidate));
	release(candidate);
}

void Sites::note_caveats(const std::vector<Caveat> &caveats, size_t function)
{
	ProbeStatus &status = probe_->status();
	for (const Caveat &caveat : caveats) {
		status.mark_inexact(caveat.cause, function);
		if (!caveat.advice.empty())
			status.warn(caveat.advice);
	}
}

} // namespace nee
