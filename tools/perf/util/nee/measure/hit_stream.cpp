// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/hit_stream.hpp"

#include <algorithm>
#include <cstring>
#include <unistd.h>

#include "nee/measure/perf_events.hpp"

namespace nee {
namespace {

constexpr uint64_t DRAIN_MS = 25;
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
						   Handlers consumer)
{
	std::unique_ptr<HitStream> stream(new HitStream(target));
	HitStream &self = *stream;
	self.rings_ = NEE_TRY(SampleRing::open_all());
	for (const Event *event : events) {
		if (!event->sites()) {
			NEE_CHECK(self.add_perf_events(*event));
			continue;
		}
		self.sources_.push_back(
			{event->spec().text, event, nullptr, nullptr, self.new_outlet(false)});
		NEE_CHECK(event->sites()->sample_hits(self.sources_.back().outlet, &self.opener_));
	}
	perf_event_attr tasks = dummy_event();
	tasks.comm = tasks.task = 1;
	self.opener_.add("the target's threads", tasks, self.new_outlet(false));
	NEE_CHECK(session.open_on_threads(
		[&](const std::vector<pid_t> &threads) { return self.opener_.open_on(threads); }));

	self.start_ = monotonic_ns();
	self.own_pid_ = getpid();
	for (const pid_t pid : target.system_wide ? std::vector<pid_t>{0} : session.processes())
		self.names_.read(pid);
	self.handlers_ = std::move(consumer);

	const auto drain = [&self] {
		if (!self.handlers_.ready || self.handlers_.ready())
			self.drain(SORTING_DELAY);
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

Status HitStream::add_perf_events(const Event &event)
{
	const EventSpec &spec = event.spec();
	if (spec.enclave)
		return fail("%s can only be counted; use perf nee stat", spec.text.c_str());
	for (const TargetEventRef &own : NEE_TRY(parse_perf_events(spec.text, spec.filter))) {
		if (own->is_tool || !is_discrete(own->attr))
			return fail("%s has no single hits to show; use perf nee stat or record",
				    own->name.c_str());
		// Without its period, a tracepoint that adds n to its count gives n samples.
		own->outlet = new_outlet(own->attr.type == PERF_TYPE_TRACEPOINT);
		sources_.push_back({own->name, &event, own->format, opener_.add(own), own->outlet});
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

// A hit that led to another was in its ring before the other was stamped. So, with the
// time taken before the rings are read, cause precedes effect whatever the delay.
void HitStream::drain(uint64_t delay)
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
	const auto earlier = [](const Pending &a, const Pending &b) { return a.time < b.time; };
	std::stable_sort(pending_.begin() + delayed, pending_.end(), earlier);
	std::inplace_merge(pending_.begin(), pending_.begin() + delayed, pending_.end(), earlier);

	size_t bytes_left = records_.size();
	auto next = pending_.begin();
	for (; next != pending_.end(); ++next) {
		if (next->time + (bytes_left > MOST_BYTES_DELAYED ? 0 : delay) > now)
			break;
		const std::string_view record = record_at(records_, next->offset);
		bytes_left -= record.size();
		deliver(record, next->cpu);
	}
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
	case PERF_RECORD_COMM:
		return names_.rename(load<CommRecord>(record).tid, &record[sizeof(CommRecord)]);
	case PERF_RECORD_FORK:
		return names_.forked(load<TaskRecord>(record).parent_tid,
				     load<TaskRecord>(record).tid);
	case PERF_RECORD_EXIT:
		if (handlers_.thread_exit)
			handlers_.thread_exit(load<TaskRecord>(record).tid);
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
	if (!known || sample.time < start_ || sample.pid == own_pid_)
		return;

	HitSource &source = *known;
	const bool has_period =
		source.perf_event && source.perf_event->attr.type == PERF_TYPE_TRACEPOINT;
	const size_t raw = sizeof(sample) + (has_period ? sizeof(uint64_t) : 0);
	std::string_view data = record.substr(raw + sizeof(uint32_t), load<uint32_t>(record, raw));
	if (SiteSet *set = source.event->sites())
		data = set->hit_in({sample.pid, sample.ip, data,
				    record.substr(raw + sizeof(uint32_t) + data.size())});
	source.delivered++;
	handlers_.hit({size_t(known - sources_.data()), sample.time, sample.pid, sample.tid, cpu,
		       names_.of(sample.tid), sample.ip, data});
}

Status HitStream::finish()
{
	opener_.disable();
	drain(0);
	for (HitSource &source : sources_)
		source.lost = source.perf_event ? NEE_TRY(source.perf_event->read()).lost
						: source.event->sites()->lost_samples();
	return {};
}

} // namespace nee
