// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/counts.hpp"

#include <cmath>

#include "nee/measure/counters.hpp"
#include "nee/probe/enclave_events.hpp"

namespace nee {
namespace {

class Counts final : public Measurement {
public:
	explicit Counts(std::vector<EventSpec> events) : events_(std::move(events)) {}

	Status start(Session &session, const Target &target,
		     const std::vector<EventSpec> &) override
	{
		session_ = &session;
		counters_ = NEE_TRY(Counters::open(session, target, events_));
		previous_.resize(counters_.list().size());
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
		return {};
	}

	Status take_rows(Report &report) override
	{
		const std::vector<Reading> totals = NEE_TRY(counters_.read());
		for (size_t index = 0; index < totals.size(); index++) {
			const Counter &counter = counters_.list()[index];
			if (!event_of(counter).spec().by_default ||
			    session_->enclave_events()->enclave_seen())
				report.events.push_back(
					{row_of(counter, totals[index] - previous_[index])});
		}
		previous_ = totals;
		return {};
	}

private:
	const Event &event_of(const Counter &counter) const
	{
		return session_->events()[counter.event];
	}

	std::optional<uint64_t> total_of(EnclaveCount count,
					 const std::vector<Reading> &totals) const
	{
		for (size_t index = 0; index < totals.size(); index++) {
			if (event_of(counters_.list()[index]).spec().enclave == count)
				return totals[index].value;
		}
		return std::nullopt;
	}

	CountRow row_of(const Counter &counter, const Reading &reading) const
	{
		CountRow row;
		row.event = counter.name;
		row.unit = counter.unit;
		row.fractional = std::floor(counter.scale) != counter.scale;
		if (!counter.supported)
			row.state = CountRow::State::NotSupported;
		else if (counter.is_probe)
			add_probe_state(row, event_of(counter));
		else if (!reading.running)
			row.state = CountRow::State::NotCounted;
		const std::optional<EnclaveCount> enclave = event_of(counter).spec().enclave;
		if (enclave == EnclaveCount::Ecalls || enclave == EnclaveCount::Exits)
			row.mark_inexact(missed_transitions_);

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

	std::vector<EventSpec> events_;
	const Session *session_ = nullptr;
	Counters counters_;
	std::vector<Reading> previous_;
	std::string missed_transitions_; // why ecalls and exits may be too few
};

} // namespace

std::unique_ptr<Measurement> measure_counts(std::vector<EventSpec> events)
{
	return std::make_unique<Counts>(std::move(events));
}

} // namespace nee
