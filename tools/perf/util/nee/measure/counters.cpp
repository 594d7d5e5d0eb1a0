// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/counters.hpp"

#include <algorithm>

#include "nee/measure/perf_events.hpp"
#include "nee/probe/enclave_counters.hpp"
#include "nee/probe/enclave_events.hpp"

namespace nee {

Result<Counters> Counters::open(const Session &session, const Target &target,
				const std::vector<const Event *> &events)
{
	Counters all;
	EventOpener opener(target.event_scope());
	for (const Event *event : events) {
		const EventSpec &spec = event->spec();
		if (EnclaveEvents *enclave = event->enclave()) {
			all.add_total(event, enclave->count(*spec.enclave, spec.text, opener));
		} else if (SiteSet *set = event->sites()) {
			set->count_hits(opener);
			all.add_total(event, [set] { return set->hits(); });
		} else {
			for (const auto &own : NEE_TRY(parse_perf_events(spec.text, spec.filter))) {
				own->optional = true;
				all.counters_.push_back({{}, own->unit, own->scale, event});
				all.sources_.push_back({opener.add(own)});
			}
		}
	}
	const auto probe = std::find_if(all.counters_.begin(), all.counters_.end(),
					[](const Counter &counter) { return counter.is_probe; });
	if (probe != all.counters_.end() && !perf_events_are_denied())
		all.clock_ = opener.add(probe->name, dummy_event());
	NEE_CHECK(session.open_on_threads(
		[&](const std::vector<pid_t> &threads) { return opener.open_on(threads); }));

	for (size_t index = 0; index < all.sources_.size(); index++) {
		Source &source = all.sources_[index];
		if (source.total) {
			source.at_start = NEE_TRY(source.total());
			continue;
		}
		const TargetEvent &event = *source.event;
		all.counters_[index].name = event.name;
		all.counters_[index].supported =
			event.is_tool ? event.name == "duration_time" : event.supported;
		all.counters_[index].stops_in_enclaves =
			!event.is_tool && event.supported && stops_in_enclaves(event.attr);
	}
	all.start_ = monotonic_ns();
	return all;
}

void Counters::add_total(const Event *event, Total total)
{
	counters_.push_back({event->spec().text, {}, 1, event, true});
	sources_.push_back({nullptr, std::move(total)});
}

Result<Reading> Counters::read(const Source &source, const Reading &clock) const
{
	if (source.total)
		return Reading{NEE_TRY(source.total()) - source.at_start, clock.enabled,
			       clock.running};
	if (source.event->name != "duration_time")
		return source.event->read();
	const uint64_t elapsed = elapsed_ns();
	return Reading{elapsed, elapsed, elapsed};
}

Result<std::vector<Reading>> Counters::read() const
{
	const uint64_t elapsed = elapsed_ns();
	const Reading clock = clock_ ? NEE_TRY(clock_->read()) : Reading{0, elapsed, elapsed};
	std::vector<Reading> totals;
	for (const Source &source : sources_)
		totals.push_back(NEE_TRY(read(source, clock)));
	return totals;
}

} // namespace nee
