// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/probe_tolls.hpp"

#include <algorithm>
#include <map>

#include "nee/backend/router.hpp"
#include "nee/base/text.hpp"
#include "nee/measure/measurement.hpp"

namespace nee {
namespace {

constexpr uint64_t CHECK_MS = 1000;
// Hits a second. Below this, no real machine's traps matter, and their cost is not measured.
constexpr double LEAST_RATE = 10000;
constexpr double MOST_SHARE = 0.2; // of one CPU

// One probe's sites on one back end, since the last check.
struct Toll {
	const Event *event;
	const char *site_noun;
	SiteSet *set;
	double rate;
	double share = 0;
};

class TollWatch {
public:
	TollWatch(const Session &session, bool forced,
		  std::function<void(const std::string &)> warn)
		: probes_(probes_of(session)), forced_(forced), warn_(std::move(warn))
	{
		take_rates();
	}

	void operator()()
	{
		if (warned_)
			return;
		std::vector<Toll> tolls = take_rates();
		double rate = 0, share = 0;
		for (const Toll &toll : tolls)
			rate += toll.rate;
		if (rate < LEAST_RATE)
			return;
		for (Toll &toll : tolls) {
			const HitCost cost = toll.set->hit_cost(0).value_or(HitCost());
			share += toll.share = toll.rate * double(cost.total_ns()) / NS_PER_SECOND;
		}
		if (share < MOST_SHARE)
			return;
		const Toll &worst = *std::max_element(
			tolls.begin(), tolls.end(),
			[](const Toll &a, const Toll &b) { return a.share < b.share; });
		warned_ = true;
		warn_(format(
			"%s is slowing the target: its %ss are hit %.0f times a second at about %.1f us each, which is %.0f%% of a CPU; %s",
			worst.event->spec().text.c_str(), worst.site_noun, worst.rate,
			worst.share / worst.rate * 1e6, 100 * worst.share,
			forced_ ? "leave out --backend, so that jumps are used where they are safe"
				: "find the busy functions with stat --by symbol and leave them out, probe their callers, or try --backend jump, which reaches more of a file's code"));
	}

private:
	std::vector<Toll> take_rates()
	{
		const uint64_t now = monotonic_ns();
		const double seconds = double(now - std::exchange(checked_, now)) / NS_PER_SECOND;
		std::vector<Toll> tolls;
		for (const Event *probe : probes_) {
			for (const auto &[noun, set] : probe->routed_sites()->slow_parts()) {
				const Result<uint64_t> hits = set->hits();
				const uint64_t earlier =
					hits ? std::exchange(hits_[set], *hits) : 0;
				if (hits && *hits > earlier)
					tolls.push_back({probe, noun, set,
							 double(*hits - earlier) / seconds});
			}
		}
		return tolls;
	}

	std::vector<const Event *> probes_;
	bool forced_;
	std::function<void(const std::string &)> warn_;
	std::map<const SiteSet *, uint64_t> hits_;
	uint64_t checked_ = 0;
	bool warned_ = false;
};

} // namespace

void watch_probe_tolls(Session &session, const Target &target,
		       std::function<void(const std::string &)> warn)
{
	// The loop runs a copy of its handler.
	const auto watch =
		std::make_shared<TollWatch>(session, !target.backend.empty(), std::move(warn));
	session.every(CHECK_MS, [watch] { (*watch)(); });
}

} // namespace nee
