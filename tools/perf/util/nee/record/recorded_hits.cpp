// SPDX-License-Identifier: GPL-2.0
#include "nee/record/recorded_hits.hpp"

namespace nee {

RecordedHits::RecordedHits(const Session &session, std::string output) : output_(std::move(output))
{
	for (const Event &event : session.events()) {
		if (SiteSet *set = event.sites())
			sets_.push_back(set);
	}
	end_file();
}

void RecordedHits::discard_earlier()
{
	for (SiteSet *set : sets_)
		set->drain([](const DirectHit &) {});
}

void RecordedHits::drain(FrameReaders &readers)
{
	Batch &batch = batches_.back();
	std::vector<uint64_t> chain;

	for (size_t probe = 0; probe < sets_.size(); probe++)
		batch.lost[probe] += sets_[probe]->drain([&](const DirectHit &hit) {
			batch.file.add(probe, hit);
			if (readers.active())
				readers.preview(sample_of(hit, chain));
		});
	if (status_)
		status_ = batch.file.flush();
}

RecordedHits::Batch RecordedHits::take_oldest(bool last)
{
	Batch oldest = std::move(batches_.front());
	const auto append = [&](size_t probe, const DirectHit &hit) {
		oldest.file.add(probe, hit);
	};

	for (batches_.pop_front(); last && !batches_.empty(); batches_.pop_front()) {
		for (const auto &[probe, lost] : batches_.front().lost)
			oldest.lost[probe] += lost;
		if (status_)
			status_ = batches_.front().file.take_before(UINT64_MAX, append);
		if (status_)
			status_ = oldest.file.flush();
	}
	if (batches_.empty())
		end_file();
	return oldest;
}

} // namespace nee
