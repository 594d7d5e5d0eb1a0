// SPDX-License-Identifier: GPL-2.0
#include "nee/record/profile/timeline.hpp"

#include <algorithm>
#include <unistd.h>

namespace nee {
namespace {

constexpr size_t BLOCK_SAMPLES = 512;
constexpr ssize_t BLOCK_BYTES = BLOCK_SAMPLES * sizeof(Timeline::Sample);

} // namespace

Status Timeline::store(Samples &samples)
{
	if (!file_)
		file_.reset(tmpfile());
	if (!file_)
		return fail_errno("cannot create a file in " P_tmpdir);
	samples.blocks.push_back(ftello(file_.get()));
	if (fwrite(samples.latest.data(), BLOCK_BYTES, 1, file_.get()) != 1 || fflush(file_.get()))
		return fail_errno("cannot write to " P_tmpdir);
	return {};
}

void Timeline::add(const Track &track, const Sample &sample)
{
	Samples &samples = tracks_[track];

	samples.latest.push_back(sample);
	if (samples.latest.size() < BLOCK_SAMPLES)
		return;
	if (stored_)
		stored_ = store(samples);
	samples.latest.clear();
}

Status Timeline::for_each(const Track &track,
			  const std::function<void(const Sample &)> &visit) const
{
	const Samples &samples = tracks_.at(track);
	std::vector<Sample> block(BLOCK_SAMPLES);

	NEE_CHECK(stored_);
	for (const off_t offset : samples.blocks) {
		if (pread(fileno(file_.get()), block.data(), BLOCK_BYTES, offset) != BLOCK_BYTES)
			return fail_errno("cannot read from " P_tmpdir);
		std::for_each(block.begin(), block.end(), visit);
	}
	std::for_each(samples.latest.begin(), samples.latest.end(), visit);
	return {};
}

} // namespace nee
