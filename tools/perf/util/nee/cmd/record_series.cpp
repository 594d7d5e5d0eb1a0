// SPDX-License-Identifier: GPL-2.0
#include "nee/cmd/record_series.hpp"

#include <ctime>
#include <filesystem>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint64_t HUNDREDTHS = 100;

// As perf record writes it: the local time, to a hundredth of a second.
std::string stamp_of(uint64_t hundredths)
{
	const time_t seconds = time_t(hundredths / HUNDREDTHS);
	char date[32] = "";
	tm parts{};

	strftime(date, sizeof(date), "%Y%m%d%H%M%S", localtime_r(&seconds, &parts));
	return format(".%s%02d", date, int(hundredths % HUNDREDTHS));
}

} // namespace

RecordingSeries::Stamps RecordingSeries::next()
{
	timespec now{};
	Stamps stamps{};

	clock_gettime(CLOCK_REALTIME, &now);
	uint64_t time = now.tv_sec * HUNDREDTHS + now.tv_nsec / (NS_PER_SECOND / HUNDREDTHS);

	// Local time repeats when the clocks go back.
	while (stamp_of(time) == last_ || !access((output_ + stamp_of(time)).c_str(), F_OK))
		time++;
	stamps.added = last_ = stamp_of(time);
	if (most_)
		kept_.push_back(last_);
	if (kept_.size() > most_) {
		stamps.expired = kept_.front();
		kept_.pop_front();
	}
	return stamps;
}

void RecordingSeries::remove_expired(const Stamps &stamps) const
{
	std::error_code ignored;

	if (stamps.expired.empty())
		return;
	unlink((output_ + stamps.expired).c_str());
	std::filesystem::remove_all(output_ + stamps.expired + ".code", ignored);
	for (const std::string &path : exports_.paths(stamps.expired))
		unlink(path.c_str());
}

} // namespace nee
