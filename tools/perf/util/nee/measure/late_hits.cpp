// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/late_hits.hpp"

#include "nee/measure/perf_events.hpp"
#include "nee/measure/string_filter.hpp"

namespace nee {

Result<std::unique_ptr<LateHits>> LateHits::open(Session &session, const Target &target)
{
	auto late = std::make_unique<LateHits>();
	LateHits &self = *late;
	std::vector<const Event *> events;
	for (const Event &event : session.events()) {
		if (NEE_TRY(string_filter_of(event.spec())))
			events.push_back(&event);
	}
	if (events.empty())
		return late;

	HitStream::Handlers handlers{[&self](const Hit &hit) { self.take(hit); }};
	handlers.ready = [&self] { return !self.strings_ || !self.strings_->are_awaited(); };
	handlers.progress = [&self](uint64_t time) {
		if (self.strings_)
			self.strings_->advance(time);
	};
	self.stream_ = NEE_TRY(
		HitStream::open(session, target, events, handlers, HitStream::Hits::OnlyLate));
	for (const HitSource &source : self.stream_->sources())
		self.tallies_.push_back({source.event, source.name});
	if (auto strings = CallStrings::open(target, session, self.stream_->sources()))
		self.strings_ = std::move(*strings);
	return late;
}

void LateHits::take(const Hit &hit)
{
	// Once a string is lost, a hit can be given that of an earlier call.
	const bool trusted = strings_ && !strings_->lost();
	const std::optional<bool> passes = stream_->sources()[hit.source].late_filter->passes(
		hit, trusted ? strings_->of(hit) : nullptr);
	tallies_[hit.source].passed += passes.value_or(false);
	tallies_[hit.source].undecided += !passes;
}

Status LateHits::finish()
{
	if (!stream_)
		return {};
	NEE_CHECK(stream_->finish());
	for (size_t index = 0; index < tallies_.size(); index++)
		tallies_[index].undecided += stream_->sources()[index].lost;
	stream_.reset();
	strings_.reset();
	return {};
}

} // namespace nee
