// SPDX-License-Identifier: GPL-2.0
#include "nee/measure/hit_stream.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nee/backend/stock_sites.hpp"
#include "nee/bridge/events.h"
#include "nee/target/threads.hpp"

namespace nee {
namespace {

constexpr pid_t ALL_THREADS = -1;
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

void sample_every_hit(perf_event_attr &attr, const Target &target)
{
	attr.size = sizeof(attr);
	attr.freq = 0;
	attr.sample_period = 1;
	// Without its period, a tracepoint that adds n to its count gives n samples.
	attr.sample_type =
		SAMPLE_TYPE | (attr.type == PERF_TYPE_TRACEPOINT ? PERF_SAMPLE_PERIOD : 0);
	attr.sample_id_all = 1;
	attr.read_format = PERF_FORMAT_LOST;
	attr.use_clockid = 1;
	attr.clockid = dummy_event().clockid;
	attr.inherit = !target.system_wide;
	attr.inherit_thread = attr.inherit && !target.inherit;
	attr.disabled = attr.enable_on_exec = target.launched();
}

} // namespace

Result<std::unique_ptr<HitStream>> HitStream::open(Session &session, const Target &target,
						   const std::vector<EventSpec> &events,
						   Handlers consumer, bool probes_only)
{
	std::unique_ptr<HitStream> stream(new HitStream);
	HitStream &self = *stream;
	for (size_t index = 0; index < events.size(); index++) {
		if (const ProbeSet *set = session.probe_set(index))
			self.sources_.push_back({events[index].text,
						 index,
						 {},
						 set->counting_event(),
						 {},
						 nullptr,
						 set->stock()});
		else if (!probes_only)
			NEE_CHECK(self.add_perf_events(events[index], index));
	}
	for (HitSource &source : self.sources_)
		sample_every_hit(source.attr, target);
	self.tasks_ = {"the target's threads", 0, {}, dummy_event(), {}};
	self.tasks_.attr.comm = self.tasks_.attr.task = 1;
	sample_every_hit(self.tasks_.attr, target);

	self.rings_ = NEE_TRY(SampleRing::open_all());
	if (target.pid)
		NEE_CHECK(attach_to_threads(
			session.pid(), [&](const auto &threads) { return self.open_on(threads); }));
	else
		NEE_CHECK(self.open_on({target.system_wide ? ALL_THREADS : session.pid()}));
	NEE_CHECK(self.connect_stock_sites());
	self.start_ = monotonic_ns();
	self.own_pid_ = getpid();
	self.names_.read(session.pid());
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

Status HitStream::add_perf_events(const EventSpec &event, size_t index)
{
	const size_t first = sources_.size();
	const auto append = [](void *context, const nee_event *parsed) {
		HitSource &source = static_cast<std::vector<HitSource> *>(context)->emplace_back();
		source.name = parsed->name;
		source.format = parsed->format;
		if (!parsed->is_tool)
			source.attr = *parsed->attr;
	};
	if (event.enclave)
		return fail("%s can only be counted; use perf nee stat", event.text.c_str());
	if (const int error = nee_parse_events(event.text.c_str(), append, &sources_))
		return fail(
			error == -EACCES
				? "%s: tracepoints cannot be read from tracefs"
				: "%s: no such event; see perf list, or write elwfp:NAME for a probe",
			event.text.c_str());

	for (size_t at = first; at < sources_.size(); at++) {
		HitSource &source = sources_[at];
		source.event = index;
		source.filter = event.filter;
		if (!is_discrete(source.attr))
			return fail("%s has no single hits to show; use perf nee stat or record",
				    source.name.c_str());
		if (!event.filter.empty() && source.attr.type != PERF_TYPE_TRACEPOINT)
			return fail(
				"%s: --filter is for probes and tracepoints; give this event an -e of its own",
				source.name.c_str());
	}
	return {};
}

Status HitStream::open_on(const std::vector<pid_t> &threads)
{
	source_of_id_.clear();
	tasks_.fds.clear();
	for (HitSource &source : sources_)
		source.fds.clear();
	for (const pid_t thread : threads) {
		for (const SampleRing &ring : rings_) {
			for (HitSource &source : sources_)
				NEE_CHECK(open_source(source, thread, ring));
			NEE_CHECK(open_source(tasks_, thread, ring));
		}
	}
	return {};
}

// Until it has its ring, which comes last, the event writes nothing.
Status HitStream::open_source(HitSource &source, pid_t thread, const SampleRing &ring)
{
	const char *name = source.name.c_str();
	auto fd = open_perf_event(source.attr, thread, ring.cpu());
	if (!fd && errno == ESRCH)
		return {};
	if (!fd && (errno == EACCES || errno == EPERM))
		return fail("%s: permission denied; see kernel.perf_event_paranoid", name);
	if (!fd)
		return fail_errno("cannot trace %s", name);
	if (!source.filter.empty() &&
	    ioctl(fd.get(), PERF_EVENT_IOC_SET_FILTER, source.filter.c_str()))
		return fail_errno("%s: bad filter '%s'", name, source.filter.c_str());

	uint64_t id;
	if (ioctl(fd.get(), PERF_EVENT_IOC_ID, &id) ||
	    ioctl(fd.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.fd()))
		return fail_errno("cannot trace %s", name);
	if (&source != &tasks_)
		source_of_id_[id] = &source - sources_.data();
	source.fds.push_back(std::move(fd));
	return {};
}

Status HitStream::connect_stock_sites()
{
	std::vector<SampleOutlet::Ring> rings;
	for (const SampleRing &ring : rings_)
		rings.push_back({ring.cpu(), ring.fd()});
	for (const HitSource &source : sources_) {
		if (source.stock)
			NEE_CHECK(source.stock->sample_into(source.attr, rings, true));
	}
	return {};
}

HitSource *HitStream::source_of(uint64_t id)
{
	if (const auto known = source_of_id_.find(id); known != source_of_id_.end())
		return &sources_[known->second];
	for (HitSource &source : sources_) {
		if (source.stock && source.stock->wrote(id))
			return &source;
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
	for (SampleRing &ring : rings_)
		ring.take(records_);
	while (offset < records_.size()) {
		const std::string_view record = record_at(records_, offset);
		pending_.push_back({time_of(record), offset});
		offset += record.size();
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
		deliver(record);
	}
	if (next == pending_.begin())
		return;

	pending_.erase(pending_.begin(), next);
	spare_.clear();
	for (Pending &kept : pending_)
		spare_ += record_at(records_, std::exchange(kept.offset, spare_.size()));
	records_ = spare_;
}

void HitStream::deliver(std::string_view record)
{
	switch (load<perf_event_header>(record).type) {
	case PERF_RECORD_SAMPLE:
		return deliver_sample(record);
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

void HitStream::deliver_sample(std::string_view record)
{
	const auto sample = load<SampleStart>(record);
	HitSource *known = source_of(sample.id);
	// To show the tool's own events would be to cause more of them.
	if (!known || sample.time < start_ || sample.pid == own_pid_)
		return;

	HitSource &source = *known;
	const size_t raw = sizeof(sample) +
			   (source.attr.sample_type & PERF_SAMPLE_PERIOD ? sizeof(uint64_t) : 0);
	std::string_view data = record.substr(raw + sizeof(uint32_t), load<uint32_t>(record, raw));
	if (source.stock)
		data = source.stock->complete(sample.pid, sample.ip, data,
					      record.substr(raw + sizeof(uint32_t) + data.size()));
	source.delivered++;
	handlers_.hit({source.event, size_t(known - sources_.data()), sample.time, sample.pid,
		       sample.tid, names_.of(sample.tid), sample.ip, data});
}

Status HitStream::finish()
{
	for (const HitSource &source : sources_) {
		for (const Fd &fd : source.fds)
			ioctl(fd.get(), PERF_EVENT_IOC_DISABLE, 0);
	}
	drain(0);
	for (HitSource &source : sources_) {
		source.lost += source.stock ? source.stock->totals().lost : 0;
		for (const Fd &fd : std::exchange(source.fds, {})) {
			struct {
				uint64_t count, lost;
			} totals;
			if (read(fd.get(), &totals, sizeof(totals)) != sizeof(totals))
				return fail_errno("cannot read %s", source.name.c_str());
			source.lost += totals.lost;
		}
	}
	return {};
}

uint64_t HitStream::lost(size_t index) const
{
	uint64_t total = 0;
	for (const HitSource &source : sources_)
		total += source.event == index ? source.lost : 0;
	return total;
}

} // namespace nee
