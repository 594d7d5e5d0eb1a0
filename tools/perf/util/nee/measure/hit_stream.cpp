// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/hit_stream.hpp"

#include <algorithm>
#include <cstring>
#include <unistd.h>
#include <unordered_set>

#include "nee/backend/router.hpp"
#include "nee/base/text.hpp"
#include "nee/measure/perf_events.hpp"
#include "nee/measure/string_filter.hpp"

namespace nee {
namespace {

constexpr uint64_t DRAIN_MS = 10;
constexpr size_t MAX_COMM_BYTES = 15;
// A record is stamped before it is written, and its CPU can be held up between the two.
constexpr uint64_t SORTING_DELAY = 100 * NS_PER_MS;
constexpr size_t MOST_BYTES_DELAYED = 2 << 20;

constexpr uint64_t SAMPLE_TYPE = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
				 PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;

// Then come a period, if one was asked for, and the raw data after their size.
struct SampleStart {
	perf_event_header header;
	uint64_t id, ip;
	pid_t pid, tid;
	uint64_t time;
};

// Of every record but a sample.
struct RecordEnd {
	pid_t pid, tid;
	uint64_t time, id;
};

struct TaskRecord {
	perf_event_header header;
	pid_t pid, parent_pid, tid, parent_tid;
};

struct CommRecord {
	perf_event_header header;
	pid_t pid, tid;
};

// A DirectHit, while it waits among perf's records. Its raw data follow.
struct DirectRecord {
	static constexpr uint32_t TYPE = UINT32_MAX;

	perf_event_header header;
	uint64_t time, ip;
	pid_t pid, tid;
	uint32_t source, cost_ns;
};

template <typename T>
std::string_view as_bytes(const T &record)
{
	return {reinterpret_cast<const char *>(&record), sizeof(record)};
}

template <typename T>
T load(std::string_view record, size_t offset = 0)
{
	T value;
	memcpy(&value, record.data() + offset, sizeof(value));
	return value;
}

std::string_view record_at(std::string_view records, size_t offset)
{
	return records.substr(offset, load<perf_event_header>(records, offset).size);
}

uint64_t time_of(std::string_view record)
{
	if (load<perf_event_header>(record).type == PERF_RECORD_SAMPLE)
		return load<SampleStart>(record).time;
	return load<RecordEnd>(record, record.size() - sizeof(RecordEnd)).time;
}

// Unlike time or cycles, these happen one at a time.
bool is_discrete(const perf_event_attr &attr)
{
	if (attr.type == PERF_TYPE_SOFTWARE)
		return attr.config != PERF_COUNT_SW_CPU_CLOCK &&
		       attr.config != PERF_COUNT_SW_TASK_CLOCK;
	return attr.type == PERF_TYPE_TRACEPOINT || attr.type == PERF_TYPE_BREAKPOINT;
}

} // namespace

Result<std::unique_ptr<HitStream>> HitStream::open(Session &session, const Target &target,
						   const std::vector<const Event *> &events,
						   Handlers consumer, Hits wanted)
{
	std::unique_ptr<HitStream> stream(new HitStream(target));
	HitStream &self = *stream;
	const auto is_probe = [](const Event *event) { return event->sites(); };
	if (!std::all_of(events.begin(), events.end(), is_probe) || !perf_events_are_denied())
		self.rings_ = NEE_TRY(SampleRing::open_all());
	for (const Event *event : events) {
		self.times_calls_ |= event->spec().detail == Detail::Calls;
		if (!event->sites()) {
			NEE_CHECK(self.add_perf_events(*event, wanted));
			continue;
		}
		self.sources_.push_back(
			{event->spec().text, event, nullptr, nullptr, self.new_outlet(false)});
		if (!self.rings_.empty())
			NEE_CHECK(event->sites()->sample_hits(self.sources_.back().outlet,
							      &self.opener_));
	}
	perf_event_attr tasks = dummy_event();
	tasks.comm = tasks.task = 1;
	self.opener_.add("the target's threads", tasks, self.new_outlet(false));
	if (!self.rings_.empty())
		NEE_CHECK(session.open_on_threads([&](const std::vector<pid_t> &threads) {
			return self.opener_.open_on(threads);
		}));

	for (const Event *event : events) {
		if (event->sites())
			event->sites()->drain([](const DirectHit &) {});
	}
	self.start_ = monotonic_ns();
	self.own_pid_ = getpid();
	for (const pid_t pid : target.system_wide ? std::vector<pid_t>{0} : session.processes())
		self.names_.read(pid);
	// No record will tell of its exec, and it may be gone before its name can be read.
	if (self.rings_.empty() && target.launched())
		self.names_.rename(session.pid(),
				   base_name(target.command.front()).substr(0, MAX_COMM_BYTES));
	self.handlers_ = std::move(consumer);

	const auto drain = [&self] {
		if (!self.handlers_.ready || self.handlers_.ready())
			self.drain(false);
	};
	for (const SampleRing &ring : self.rings_)
		session.on_readable(ring.fd(), drain);
	session.every(DRAIN_MS, drain);
	return stream;
}

std::shared_ptr<SampleOutlet> HitStream::new_outlet(bool with_period) const
{
	perf_event_attr model = {};
	model.sample_period = 1;
	model.sample_type = SAMPLE_TYPE | (with_period ? PERF_SAMPLE_PERIOD : 0);
	model.sample_id_all = 1;
	model.read_format = PERF_FORMAT_LOST;
	model.use_clockid = 1;
	model.clockid = RING_CLOCK;

	SampleOutlet::Rings rings;
	for (const SampleRing &ring : rings_)
		rings[ring.cpu()] = ring.fd();
	return std::make_shared<SampleOutlet>(model, std::move(rings));
}

Status HitStream::add_perf_events(const Event &event, Hits wanted)
{
	const EventSpec &spec = event.spec();
	if (spec.enclave)
		return fail("%s can only be counted; use perf nee stat", spec.text.c_str());
	const auto add = [&](const TargetEventRef &own) {
		// Without its period, a tracepoint that adds n to its count gives n samples.
		own->outlet = new_outlet(own->attr.type == PERF_TYPE_TRACEPOINT);
		sources_.push_back({own->name, &event, own->format, opener_.add(own), own->outlet});
	};
	for (const TargetEventRef &own : NEE_TRY(parse_perf_events(spec.text, spec.filter))) {
		if (own->is_tool || !is_discrete(own->attr))
			return fail("%s has no single hits to show; use perf nee stat or record",
				    own->name.c_str());
		if (wanted == Hits::All)
			add(own);
		if (const auto filter = NEE_TRY(StringFilter::parse(spec.filter, own->format))) {
			auto late =
				std::make_shared<TargetEvent>(TargetEvent{own->name, own->attr});
			late->format = own->format;
			late->filter = filter->for_late_hits();
			add(late);
			sources_.back().late_filter = filter;
		}
	}
	return {};
}

HitSource *HitStream::source_of(uint64_t id)
{
	if (const auto known = source_of_id_.find(id); known != source_of_id_.end())
		return &sources_[known->second];
	for (HitSource &source : sources_) {
		if (source.outlet->ids().count(id)) {
			source_of_id_[id] = &source - sources_.data();
			return &source;
		}
	}
	return nullptr;
}

void HitStream::add_pending(uint64_t time, int cpu, std::string_view start, std::string_view rest)
{
	pending_.push_back({time, records_.size(), cpu});
	records_.append(start).append(rest);
}

void HitStream::take_direct_hits()
{
	constexpr perf_event_header GAP{PERF_RECORD_LOST, 0, sizeof(GAP)};
	const uint64_t latest = monotonic_ns() + 60 * NS_PER_SECOND;
	std::unordered_set<pid_t> named;
	for (HitSource &source : sources_) {
		const auto take = [&](const DirectHit &hit) {
			const size_t size = sizeof(DirectRecord) + hit.raw.size();
			// The target can write any time there, and such a hit would wait for ever.
			if (size > UINT16_MAX || hit.time > latest) {
				source.lost++;
				return;
			}
			if (hit.after_loss)
				add_pending(hit.time, hit.cpu, as_bytes(GAP));
			const DirectRecord record{{DirectRecord::TYPE, 0, uint16_t(size)},
						  hit.time,
						  hit.ip,
						  hit.pid,
						  hit.tid,
						  uint32_t(&source - sources_.data()),
						  uint32_t(hit.cost_ns)};
			add_pending(hit.time, hit.cpu, as_bytes(record), hit.raw);
			if (rings_.empty() && named.insert(hit.tid).second)
				names_.refresh(hit.tid, hit.pid);
		};
		SiteSet *set = source.event->sites();
		if (const uint64_t lost = set ? set->drain(take) : 0) {
			source.lost += lost;
			add_pending(monotonic_ns(), 0, as_bytes(GAP));
		}
	}
}

// A hit that led to another was in its ring before the other was stamped. So, with the
// time taken before the rings are read, cause precedes effect whatever the delay.
void HitStream::drain(bool last)
{
	const uint64_t now = monotonic_ns();
	const auto delayed = std::ptrdiff_t(pending_.size());
	size_t offset = records_.size();
	for (SampleRing &ring : rings_) {
		ring.take(records_);
		while (offset < records_.size()) {
			const std::string_view record = record_at(records_, offset);
			pending_.push_back({time_of(record), offset, ring.cpu()});
			offset += record.size();
		}
	}
	take_direct_hits();
	const auto earlier = [](const Pending &a, const Pending &b) { return a.time < b.time; };
	std::stable_sort(pending_.begin() + delayed, pending_.end(), earlier);
	std::inplace_merge(pending_.begin(), pending_.begin() + delayed, pending_.end(), earlier);

	size_t bytes_left = records_.size();
	auto next = pending_.begin();
	for (; next != pending_.end(); ++next) {
		const uint64_t delay = bytes_left > MOST_BYTES_DELAYED ? 0 : SORTING_DELAY;
		if (!last && next->time + delay > now)
			break;
		const std::string_view record = record_at(records_, next->offset);
		bytes_left -= record.size();
		deliver(record, next->cpu);
	}
	if (handlers_.progress)
		handlers_.progress(last ? now : now - SORTING_DELAY);
	if (next == pending_.begin())
		return;

	pending_.erase(pending_.begin(), next);
	spare_.clear();
	for (Pending &kept : pending_)
		spare_ += record_at(records_, std::exchange(kept.offset, spare_.size()));
	records_ = spare_;
}

void HitStream::deliver(std::string_view record, int cpu)
{
	switch (load<perf_event_header>(record).type) {
	case PERF_RECORD_SAMPLE:
		return deliver_sample(record, cpu);
	case DirectRecord::TYPE:
		return deliver_direct(record, cpu);
	case PERF_RECORD_COMM:
		if (load<perf_event_header>(record).misc & PERF_RECORD_MISC_COMM_EXEC &&
		    handlers_.thread_exit)
			handlers_.thread_exit(load<CommRecord>(record).tid);
		return names_.rename(load<CommRecord>(record).tid, &record[sizeof(CommRecord)]);
	case PERF_RECORD_FORK:
		return names_.forked(load<TaskRecord>(record).parent_tid,
				     load<TaskRecord>(record).tid);
	case PERF_RECORD_EXIT:
		if (handlers_.thread_exit)
			handlers_.thread_exit(load<TaskRecord>(record).tid);
		spent_.erase(load<TaskRecord>(record).tid);
		return names_.exited(load<TaskRecord>(record).tid);
	case PERF_RECORD_LOST:
		if (handlers_.gap)
			handlers_.gap();
		return;
	default:
		return;
	}
}

void HitStream::deliver_sample(std::string_view record, int cpu)
{
	const auto sample = load<SampleStart>(record);
	HitSource *known = source_of(sample.id);
	// To show the tool's own events would be to cause more of them.
	if (!known || sample.pid == own_pid_)
		return;

	HitSource &source = *known;
	const bool has_period =
		source.perf_event && source.perf_event->attr.type == PERF_TYPE_TRACEPOINT;
	const size_t raw = sizeof(sample) + (has_period ? sizeof(uint64_t) : 0);
	std::string_view data = record.substr(raw + sizeof(uint32_t), load<uint32_t>(record, raw));
	HitCost cost;
	if (SiteSet *set = source.event->sites()) {
		data = set->hit_in({sample.pid, sample.ip, data,
				    record.substr(raw + sizeof(uint32_t) + data.size())});
		if (times_calls_)
			cost = set->hit_cost(sample.ip).value_or(cost);
		source.cost_unknown |= times_calls_ && !cost.total_ns();
	}
	deliver_hit({size_t(known - sources_.data()),
		     sample.time,
		     sample.pid,
		     sample.tid,
		     cpu,
		     {},
		     sample.ip,
		     data},
		    cost, true);
}

void HitStream::deliver_direct(std::string_view record, int cpu)
{
	const auto hit = load<DirectRecord>(record);
	deliver_hit({hit.source,
		     hit.time,
		     hit.pid,
		     hit.tid,
		     cpu,
		     {},
		     hit.ip,
		     record.substr(sizeof(hit))},
		    {hit.cost_ns / 2, hit.cost_ns - hit.cost_ns / 2}, false);
}

void HitStream::deliver_hit(Hit hit, HitCost cost, bool trapped)
{
	if (hit.time < start_)
		return;
	if (times_calls_) {
		const auto time_of_hit = [&](uint64_t ns) {
			return ProbeTime{ns, trapped ? ns : 0, cost.slows_loop ? ns : 0,
					 cost.leaves_enclave ? ns : 0};
		};
		ProbeTime &spent = spent_[hit.tid];
		hit.tolls = {time_of_hit(cost.total_ns()), spent += time_of_hit(cost.before_ns)};
		spent += time_of_hit(cost.after_ns);
	}
	hit.comm = names_.of(hit.tid);
	sources_[hit.source].delivered++;
	handlers_.hit(hit);
}

Status HitStream::finish()
{
	opener_.disable();
	drain(true);
	for (HitSource &source : sources_) {
		if (source.perf_event) {
			source.lost = NEE_TRY(source.perf_event->read()).lost;
		} else if (!rings_.empty()) {
			source.lost += source.event->sites()->lost_samples();
		} else {
			for (const auto &[noun, set] : source.event->routed_sites()->slow_parts())
				source.lost += NEE_TRY(set->hits());
		}
	}
	return {};
}

} // namespace nee
