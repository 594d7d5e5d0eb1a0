// SPDX-License-Identifier: GPL-2.0
/*
 * Which ecalls and ocalls happen, and for how long, as the host sees them. An entry begins an
 * ecall or ends an ocall, and an exit does the opposite, so each thread's calls nest. An ecall's
 * time includes its ocalls.
 */
#include "nee/measure/enclave_tallies.hpp"

#include <unordered_map>

#include "nee/measure/hit_stream.hpp"
#include "nee/probe/enclave_events.hpp"

namespace nee {
namespace {

// The target chooses the numbers of its calls, and how deep they go.
constexpr size_t MAX_NAMES = 1 << 16;
constexpr size_t MAX_DEPTH = 1 << 12;

struct Tally {
	uint64_t count = 0;
	Histogram durations;
	ProbeTime taken_off;
	uint64_t unfinished = 0;
	uint64_t unmatched = 0;
};

using Tallies = std::map<std::string, Tally>;

struct OpenCall {
	Transition start;
	std::string name;
	uint64_t time = 0;
	ProbeTime tolls;

	bool is_ecall() const { return start.kind == Transition::Kind::Entry; }
};

class EnclaveTallies final : public Measurement {
public:
	explicit EnclaveTallies(Breakdown breakdown) : breakdown_(std::move(breakdown)) {}

	Status start(Session &session, const Target &target) override
	{
		for (const Event &event : session.events()) {
			if (event.enclave() && event.sites())
				events_.push_back(&event);
		}
		enclave_ = session.enclave_events();
		// They all have the same sites.
		stream_ = NEE_TRY(HitStream::open(session, target, {events_.front()},
						  {[this](const Hit &hit) { take(hit); },
						   [this](pid_t tid) { end_thread(tid); },
						   [this] {
							   gap_ = true;
							   end_threads();
						   }}));
		return {};
	}

	Status stop() override
	{
		NEE_CHECK(stream_->finish());
		end_threads();
		stopped_ = true;
		return {};
	}

	Status take_rows(Report &report) override
	{
		for (const Event *event : events_)
			report.events.push_back(rows_of(*event, report.span_ns));
		ecalls_.clear();
		ocalls_.clear();
		gap_ = false;
		return {};
	}

private:
	Tally &tally_of(bool is_ecall, const std::string &name)
	{
		Tallies &tallies = is_ecall ? ecalls_ : ocalls_;

		if (breakdown_.key.empty())
			return tallies[""];
		return tallies[tallies.size() < MAX_NAMES || tallies.count(name) ? name
										 : "[others]"];
	}

	void end_thread(pid_t tid)
	{
		for (const OpenCall &call : threads_[tid])
			tally_of(call.is_ecall(), call.name).unfinished += breakdown_.latency;
		threads_.erase(tid);
	}

	void end_threads()
	{
		while (!threads_.empty())
			end_thread(threads_.begin()->first);
	}

	void finish(std::vector<OpenCall> &open, bool is_ecall, const Hit &hit)
	{
		if (open.empty() || open.back().is_ecall() != is_ecall) {
			if (breakdown_.latency)
				tally_of(is_ecall, "[began earlier]").unmatched++;
			return;
		}
		if (breakdown_.latency) {
			Tally &tally = tally_of(is_ecall, open.back().name);
			const ProbeTime tolls = hit.tolls.since(open.back().tolls, true);
			const uint64_t elapsed = hit.time - open.back().time;

			tally.count++;
			tally.durations.add(elapsed - std::min(elapsed, tolls.ns));
			tally.taken_off += tolls;
		}
		open.pop_back();
	}

	void take(const Hit &hit)
	{
		const std::optional<Transition> transition = EnclaveEvents::transition_in(hit.raw);

		if (!transition)
			return;
		std::vector<OpenCall> &open = threads_[hit.tid];
		const bool enters = transition->kind == Transition::Kind::Entry;
		const bool in_ecall = !open.empty() && open.back().is_ecall();
		const EnclaveCall call = enclave_->calls_of(hit.pid).describe(
			*transition, in_ecall ? &open.back().start : nullptr);

		// A count has a row for the returns, so that its rows add up to the event's total.
		if (!breakdown_.latency)
			tally_of(enters, !call.returns ? call.name
					 : enters      ? "[ocall return]"
						       : "[ecall return]")
				.count++;
		if (call.returns)
			return finish(open, !enters, hit);
		// An ecall that ended in an exception did not come back.
		if (enters && in_ecall && open.back().start.tcs != transition->tcs) {
			tally_of(true, open.back().name).unfinished += breakdown_.latency;
			open.pop_back();
		}
		if (open.size() < MAX_DEPTH)
			open.push_back({*transition, call.name, hit.time, hit.tolls.so_far});
	}

	CountRow common_row(const Event &event, uint64_t span_ns) const
	{
		const HitSource &source = stream_->sources().front();
		CountRow row(event.spec().text, 0, span_ns);

		if (!event.check())
			row.state = CountRow::State::NotCounted;
		row.mark_inexact("");
		if (stopped_)
			row.mark_inexact(source.lost, "hit", "lost");
		else if (gap_)
			row.mark_inexact("hits were lost");
		if (stopped_)
			row.mark_inexact(enclave_->doubt(source.delivered, {}).value_or(""));
		if (!breakdown_.key.empty())
			row.group = {Group::Kind::NoKey, {function_key(breakdown_.key[0], {})}};
		if (row.group)
			row.group->key[0].known = false;
		if (!breakdown_.latency)
			return row;

		if (source.cost_unknown)
			row.mark_inexact(UNKNOWN_COST);
		row.durations.emplace();
		row.calls = CallFigures();
		if (stopped_)
			row.calls->lost_hits = source.lost;
		return row;
	}

	EventRows rows_of(const Event &event, uint64_t span_ns) const
	{
		const CountRow common = common_row(event, span_ns);
		const bool ecalls = event.spec().enclave == EnclaveCount::Ecalls;
		EventRows rows;

		for (const auto &[name, tally] : ecalls ? ecalls_ : ocalls_) {
			if (!tally.count && !tally.unfinished && !tally.unmatched)
				continue;
			CountRow &row = rows.emplace_back(common);

			row.value = Average(double(tally.count));
			if (row.group)
				row.group = {Group::Kind::Key,
					     {function_key(breakdown_.key[0], name)}};
			if (!breakdown_.latency)
				continue;
			row.durations = tally.durations;
			row.calls->unfinished = tally.unfinished;
			row.calls->unmatched = tally.unmatched;
			if (tally.count && tally.taken_off.ns)
				row.calls->probe_cost_ns = tally.taken_off.ns / tally.count;
			row.mark_inexact(tally.unfinished + tally.unmatched, "call",
					 "seen at one end only");
			if (const char *doubt = tally.taken_off.doubt(row.total_ns(), tally.count))
				row.mark_inexact(doubt);
		}
		if (rows.empty())
			return {common};
		if (common.group)
			sort_rows(rows);
		return rows;
	}

	Breakdown breakdown_;
	std::vector<const Event *> events_;
	const EnclaveEvents *enclave_ = nullptr;
	std::unique_ptr<HitStream> stream_;
	std::unordered_map<pid_t, std::vector<OpenCall>> threads_;
	Tallies ecalls_, ocalls_; // since the last rows
	bool gap_ = false;
	bool stopped_ = false;
};

} // namespace

std::unique_ptr<Measurement> tally_enclave_calls(std::vector<EventSpec> &events,
						 const Breakdown &breakdown)
{
	bool any = false;

	for (EventSpec &event : events) {
		if (!event.enclave || !counts_transitions(*event.enclave) ||
		    !(breakdown.key.empty() || breakdown.is_symbol_only()))
			continue;
		event.detail = breakdown.latency ? Detail::Calls : Detail::Values;
		any = true;
	}
	return any ? std::make_unique<EnclaveTallies>(breakdown) : nullptr;
}

} // namespace nee
