// SPDX-License-Identifier: GPL-2.0
#include "nee/probe/sites.hpp"

#include <algorithm>
#include <cinttypes>
#include <unordered_set>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/generated_code.hpp"
#include "nee/env/runtimes/runtime_flags.hpp"
#include "nee/probe/enclave_events.hpp"

namespace nee {
namespace {

bool is_executable(const Process &process, uint64_t address)
{
	const Mapping *mapping = process.mapping_at(address);
	return mapping && mapping->executable;
}

std::string first_bytes_of(const Process &process, const Symbol &symbol)
{
	const uint64_t size = std::min(symbol.size, MAX_INSTRUCTION_BYTES);
	return process.read({symbol.address, symbol.address + size});
}

bool can_die_unseen(const CodeUnit &unit)
{
	return !unit.source->elf && !unit.source->tells_of_deaths;
}

std::string place_of(const Symbol &symbol, uint64_t address)
{
	return format("%#" PRIx64 " in %s", address, std::string(symbol.name).c_str());
}

template <typename T, typename Predicate>
void keep_if(std::vector<T> &items, Predicate keep)
{
	items.erase(std::remove_if(items.begin(), items.end(), std::not_fn(keep)), items.end());
}

} // namespace

void Sites::update(const ProcessCode &code, const std::vector<CodeChange> &changes,
		   const Occasion &occasion)
{
	const Process &process = code.process();
	const bool remapped = std::exchange(mappings_version_, process.mappings_version()) !=
				      process.mappings_version() ||
			      occasion.safe.size();
	if (probe_->spec().address && probe_->spec().image.empty()) {
		if (remapped)
			update_address(code, occasion);
		return;
	}

	Candidates due = apply(process, changes, occasion);
	if (remapped) {
		due.clear();
		add_all_due(due, occasion);
	}
	keep_if(due, [&](Candidate *candidate) { return is_live_code(process, *candidate); });
	keep_closest(due);
	keep_if(due, [&](Candidate *candidate) { return can_arm(code, *candidate); });
	remove_released(process, due);
	arm(process, due, occasion);
}

void Sites::verify(const Process &process)
{
	for (auto &[unit, candidates] : candidates_) {
		for (Candidate &candidate : candidates) {
			if (candidate.state == State::Armed && can_die_unseen(*unit) &&
			    looks_freed(process, first_bytes_of(process, candidate.symbol)))
				release(candidate);
		}
	}
	remove_released(process, {});
	probe_->set().verify(process.live_thread());
}

// Returns the new candidates whose code has not gone again already.
Sites::Candidates Sites::apply(const Process &process, const std::vector<CodeChange> &changes,
			       const Occasion &occasion)
{
	std::unordered_set<const CodeUnit *> added;
	for (const auto &[is_new, unit] : changes) {
		if (is_new) {
			for (const Match &match : probe_->matches(*unit)) {
				candidates_[unit.get()].push_back(
					{match, unit, State::Waiting, {}, {}});
				added.insert(unit.get());
			}
		} else if (auto dead = candidates_.extract(unit.get())) {
			if (added.erase(unit.get()) && !occasion.safe.holds(unit->start) &&
			    is_executable(process, unit->start))
				note_unit(process, *unit, true, occasion.since);
			for (Candidate &candidate : dead.mapped())
				release(candidate);
		}
	}
	Candidates fresh;
	for (const CodeUnit *unit : added) {
		for (Candidate &candidate : candidates_[unit])
			fresh.push_back(&candidate);
	}
	return fresh;
}

// All that wait, and those whose sites the kernel may not have: an ELF can be
// loaded anew at the same address, and a parent armed after it forked.
void Sites::add_all_due(Candidates &due, const Occasion &occasion)
{
	for (auto &[unit, candidates] : candidates_) {
		for (Candidate &candidate : candidates) {
			const bool doubtful =
				occasion.forked || (unit->source->elf &&
						    occasion.safe.holds(candidate.symbol.address));
			if (candidate.state == State::Waiting ||
			    (candidate.state == State::Armed && doubtful))
				due.push_back(&candidate);
		}
	}
}

bool Sites::is_live_code(const Process &process, Candidate &candidate)
{
	const Symbol &symbol = candidate.symbol;
	const bool executable =
		symbol.kind != Symbol::Kind::Data && is_executable(process, symbol.address);
	if (!executable && probe_->outcome().data_match.empty())
		probe_->outcome().data_match = symbol.name;
	if (symbol.kind == Symbol::Kind::Data)
		candidate.state = State::Dropped;
	if (!can_die_unseen(*candidate.unit) || (!executable && !candidate.first_bytes.empty()))
		return executable;

	const std::string bytes = first_bytes_of(process, symbol);
	if (candidate.first_bytes.empty())
		candidate.first_bytes = bytes;
	if (!is_same_code(candidate.first_bytes, bytes) ||
	    (executable && looks_freed(process, bytes)))
		release(candidate);
	return executable && candidate.state != State::Dropped;
}

void Sites::keep_closest(Candidates &live)
{
	const auto is_literal = [](const Candidate *one) { return one->fit != Fit::Glob; };
	const bool before = literal_;
	literal_ |= std::any_of(live.begin(), live.end(), is_literal);
	if (!literal_)
		return;
	for (Candidate *candidate : live) {
		if (!is_literal(candidate))
			release(*candidate);
	}
	keep_if(live, is_literal);
	for (auto unit = candidates_.begin(); !before && unit != candidates_.end(); ++unit) {
		for (Candidate &candidate : unit->second) {
			if (is_literal(&candidate))
				continue;
			probe_->outcome().outranked += candidate.state == State::Armed;
			release(candidate);
		}
	}
}

bool Sites::can_arm(const ProcessCode &code, Candidate &candidate)
{
	const Symbol &symbol = candidate.symbol;
	if (!candidate.requests.empty())
		return true;
	if (auto requests = probe_->requests(code, *candidate.unit, candidate)) {
		candidate.requests = std::move(*requests);
		return true;
	} else {
		note_refusal(place_of(symbol, symbol.address + probe_->spec().offset),
			     requests.error());
	}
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

// A site that is wanted again stays, so that it misses no call, unless its runtime waits.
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
		probe_->set().verify(process.live_thread());
	probe_->set().remove(process.live_thread(), std::exchange(released_, {}));
}

std::vector<Status> Sites::add(const Process &process, const std::vector<SiteRequest> &requests)
{
	auto outcomes = probe_->set().add_in(process, requests);
	for (size_t index = 0; outcomes && index < requests.size(); index++) {
		if (Status &outcome = (*outcomes)[index]; !outcome)
			outcome = explain_in_enclave(process, requests[index].address,
						     outcome.error());
	}
	return outcomes ? std::move(*outcomes)
			: std::vector<Status>(requests.size(), outcomes.error());
}

void Sites::arm(const Process &process, const Candidates &wanted, const Occasion &occasion)
{
	// Aliases share their sites, and the first speaks for them.
	std::unordered_map<uint64_t, size_t> index_of;
	std::vector<SiteRequest> requests;
	std::vector<const Candidate *> firsts;
	for (const Candidate *candidate : wanted) {
		for (const SiteRequest &request : candidate->requests) {
			if (!index_of.try_emplace(request.address, requests.size()).second)
				continue;
			requests.push_back(request);
			firsts.push_back(candidate);
		}
	}

	const std::vector<Status> outcomes = add(process, requests);
	// Code that is being patched is not executable for the moment.
	const auto try_later = [&](const SiteRequest &request) {
		const Status &armed = outcomes[index_of[request.address]];
		return !armed && armed.error().code == ENOEXEC;
	};
	for (size_t index = 0; index < requests.size(); index++) {
		const uint64_t address = requests[index].address;
		const Candidate &first = *firsts[index];
		const Status &armed = outcomes[index];
		const bool in_time = occasion.safe.holds(address) || users_.count(address) ||
				     first.unit->held ||
				     (occasion.files_held && first.unit->source->comes_with_notice);
		if (armed)
			note_unit(process, *first.unit, !in_time, occasion.since);
		if (!armed && !try_later(requests[index]) && first.state == State::Waiting)
			note_refusal(place_of(first.symbol, address), armed.error());
		probe_->outcome().armed |= bool(armed);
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
		for (const SiteRequest &request : own)
			users_[request.address]++;
	}
}

void Sites::update_address(const ProcessCode &code, const Occasion &occasion)
{
	const uint64_t address = *probe_->spec().address;
	const Mapping *mapping = code.process().mapping_at(address);
	if (address_state_ != State::Waiting || !mapping || !mapping->executable)
		return;
	// In another program, the same address is other code.
	std::optional<Mapping> &home = probe_->outcome().address_home;
	if (home && !(mapping->same_file(*home) &&
		      mapping->start - mapping->offset == home->start - home->offset))
		return;

	const Result<SiteRequest> request = probe_->request_at_address(code);
	const Status armed = request ? add(code.process(), {*request}).front() : request.error();
	address_state_ = armed ? State::Armed : State::Dropped;
	if (!armed)
		return note_refusal(format("%#" PRIx64, address), armed.error());
	home = *mapping;
	probe_->outcome().armed = true;
	if (!occasion.safe.holds(address))
		note_late(occasion.since);
}

void Sites::note_refusal(const std::string &place, const Error &error)
{
	Outcome &outcome = probe_->outcome();
	if (!outcome.refused++)
		outcome.refusal = Error{"cannot probe " + place + ": " + error.message, error.code};
}

void Sites::note_unit(const Process &process, const CodeUnit &unit, bool late, uint64_t since)
{
	if (late)
		note_late(unit.born ? unit.born : since);
	if (unit.source->elf || !advised_.emplace(unit.source.get(), late).second)
		return;
	for (std::string &advice : how_to_probe(process, unit, late))
		advice_.push_back(std::move(advice));
}

void Sites::note_late(uint64_t since)
{
	Outcome &outcome = probe_->outcome();
	outcome.late++;
	outcome.longest_gap = std::max(outcome.longest_gap, monotonic_ns() - since);
}

} // namespace nee
