// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/counts.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "nee/measure/counters.hpp"
#include "nee/measure/late_hits.hpp"
#include "nee/probe/enclave_counters.hpp"
#include "nee/probe/enclave_events.hpp"

namespace nee {
namespace {

class Counts final : public Measurement {
public:
	explicit Counts(CountProbes probes) : probes_(probes) {}

	Status start(Session &session, const Target &target) override
	{
		session_ = &session;
		std::vector<const Event *> events;
		for (const Event &event : session.events()) {
			if (probes_ == CountProbes::Yes || !event.sites())
				events.push_back(&event);
		}
		counters_ = NEE_TRY(Counters::open(session, target, events));
		late_ = NEE_TRY(LateHits::open(session, target));
		previous_.resize(counters_.list().size());
		if (std::any_of(counters_.list().begin(), counters_.list().end(),
				[](const Counter &counter) { return counter.stops_in_enclaves; }))
			in_enclaves_ = EnclaveCounters::open(session, target);
		return {};
	}

	Status stop() override
	{
		if (const EnclaveEvents *enclave = session_->enclave_events()) {
			const std::vector<Reading> totals = NEE_TRY(counters_.read());
			missed_transitions_ = enclave->doubt(total_of(EnclaveCount::Ecalls, totals),
							     total_of(EnclaveCount::Exits, totals))
						      .value_or("");
		}
		return late_->finish();
	}

	Status take_rows(Report &report) override
	{
		const std::vector<Reading> totals = NEE_TRY(counters_.read());
		for (size_t index = 0; index < totals.size(); index++) {
			const Counter &counter = counters_.list()[index];
			if (!counter.event->spec().by_default ||
			    session_->enclave_events()->enclave_seen())
				report.events.push_back(
					{row_of(counter, totals[index] - previous_[index])});
		}
		previous_ = totals;
		return {};
	}

private:
	std::optional<uint64_t> total_of(EnclaveCount count,
					 const std::vector<Reading> &totals) const
	{
		for (size_t index = 0; index < totals.size(); index++) {
			if (counters_.list()[index].event->spec().enclave == count)
				return totals[index].value;
		}
		return std::nullopt;
	}

	CountRow row_of(const Counter &counter, Reading reading)
	{
		CountRow row;
		row.event = counter.name;
		row.unit = counter.unit;
		row.fractional = std::floor(counter.scale) != counter.scale;
		if (!counter.supported)
			row.state = CountRow::State::NotSupported;
		else if (counter.is_probe)
			add_probe_state(row, *counter.event);
		else if (!reading.running)
			row.state = CountRow::State::NotCounted;
		const std::optional<EnclaveCount> enclave = counter.event->spec().enclave;
		if (enclave == EnclaveCount::Ecalls || enclave == EnclaveCount::Exits)
			row.mark_inexact(missed_transitions_);
		if (counter.stops_in_enclaves && in_enclaves_ && !in_enclaves_->doubt().empty())
			row.mark_inexact(in_enclaves_->doubt());
		for (LateHits::Tally &late : late_->tallies()) {
			if (late.event != counter.event || late.name != counter.name)
				continue;
			reading.value += std::exchange(late.passed, 0);
			row.mark_inexact(
				std::exchange(late.undecided, 0), "hit",
				"not counted, as the filter needed memory that could not be read");
		}

		// A counter that had to share the hardware is scaled up, as in perf stat.
		const bool multiplexed =
			!counter.is_probe && reading.running && reading.running < reading.enabled;
		const double share =
			multiplexed ? double(reading.running) / double(reading.enabled) : 1;
		row.value.add(double(reading.value) * counter.scale / share);
		row.enabled.add(double(reading.enabled));
		row.running.add(double(reading.running));
		return row;
	}

	CountProbes probes_;
	const Session *session_ = nullptr;
	Counters counters_;
	std::unique_ptr<LateHits> late_;
	std::unique_ptr<EnclaveCounters> in_enclaves_;
	std::vector<Reading> previous_;
	std::string missed_transitions_; // why ecalls and exits may be too few
};

} // namespace

std::unique_ptr<Measurement> measure_counts(CountProbes probes)
{
	return std::make_unique<Counts>(probes);
}

} // namespace nee
