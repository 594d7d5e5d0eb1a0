// SPDX-License-Identifier: GPL-2.0
/*
 * libbpf reads both kinds of buffer. perf stamps each record of a perf buffer with its time and
 * thread, and record_stamps.hpp has the programs do the same in ring buffers.
 */
#include "nee/bpf/buffers/object_buffers.hpp"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <cinttypes>
#include <cstring>
#include <ctime>
#include <linux/perf_event.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/bpf/buffers/record_stamps.hpp"
#include "nee/bpf/buffers/record_types.hpp"
#include "nee/bpf/maps.hpp"

namespace nee {
namespace {

constexpr size_t PERF_BUFFER_PAGES = 512;
constexpr size_t MOST_BYTES_WAITING = 64 << 20;
// perf pads a record so that, with its 32-bit size, it is a whole number of words.
constexpr size_t MOST_PADDING = 7;

struct [[gnu::packed]] PerfSample {
	perf_event_header header;
	pid_t pid, tid;
	uint64_t time;
	uint32_t size;
};

perf_event_attr output_event()
{
	perf_event_attr attr = {};
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	attr.sample_period = 1;
	attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;
	attr.read_format = PERF_FORMAT_LOST;
	attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	return attr;
}

uint64_t lost_in(const perf_buffer *buffer)
{
	uint64_t total = 0;
	for (size_t cpu = 0; cpu < perf_buffer__buffer_cnt(buffer); cpu++) {
		uint64_t value_and_lost[2];
		if (read(perf_buffer__buffer_fd(buffer, cpu), value_and_lost,
			 sizeof(value_and_lost)) > 0)
			total += value_and_lost[1];
	}
	return total;
}

uint64_t lost_in_rings(const Fd &losses)
{
	uint64_t total = 0;
	(void)for_each_entry(losses.get(), [&](std::string_view, const auto &values) {
		total = decode_value(nullptr, 0, values).number;
	});
	return total;
}

} // namespace

struct ObjectBuffers::Buffer {
	ObjectBuffers &owner;
	std::shared_ptr<const BpfObject> object;
	const BpfMap &map;
	std::string name;
	std::unique_ptr<ring_buffer, decltype(&ring_buffer__free)> ring{nullptr, ring_buffer__free};
	std::unique_ptr<perf_buffer, decltype(&perf_buffer__free)> perf{nullptr, perf_buffer__free};
	std::map<size_t, uint32_t> types = {}; // by the size of a record
	bool untyped = false;		       // some record had none

	// A negative result leaves the rest in the ring.
	static int take_from_ring(void *context, void *data, size_t size)
	{
		Buffer &self = *static_cast<Buffer *>(context);
		const char *bytes = static_cast<const char *>(data);
		RecordStamp stamp = {};
		if (self.object->ring_losses() && size >= sizeof(stamp)) {
			size -= sizeof(stamp);
			memcpy(&stamp, bytes + size, sizeof(stamp));
		}
		self.owner.keep(stamp.time ?: monotonic_ns(),
				{&self,
				 stamp.pid,
				 stamp.tid,
				 {stamp.comm, strnlen(stamp.comm, sizeof(stamp.comm))},
				 {bytes, size}});
		return self.owner.is_full() ? -ENOSPC : 0;
	}

	static bpf_perf_event_ret take_from_perf(void *context, int, perf_event_header *header)
	{
		Buffer &self = *static_cast<Buffer *>(context);
		const auto *sample = reinterpret_cast<const PerfSample *>(header);
		if (header->type == PERF_RECORD_SAMPLE)
			self.owner.keep(sample->time, {&self,
						       sample->pid,
						       sample->tid,
						       {},
						       {reinterpret_cast<const char *>(sample + 1),
							sample->size}});
		return LIBBPF_PERF_EVENT_CONT;
	}
};

ObjectBuffers::ObjectBuffers(Warner warn) : warn_(std::move(warn)) {}

ObjectBuffers::~ObjectBuffers() = default;

Result<std::unique_ptr<ObjectBuffers>>
ObjectBuffers::open(const std::vector<std::shared_ptr<const BpfObject>> &objects, Warner warn)
{
	std::unique_ptr<ObjectBuffers> buffers(new ObjectBuffers(std::move(warn)));
	for (const auto &object : objects) {
		for (const BpfMap &map : object->maps())
			NEE_CHECK(buffers->add(object, map));
	}
	return buffers;
}

Status ObjectBuffers::add(const std::shared_ptr<const BpfObject> &object, const BpfMap &map)
{
	const bpf_map_type type = bpf_map__type(map.handle);
	const int fd = bpf_map__fd(map.handle);
	if (fd < 0 || (type != BPF_MAP_TYPE_RINGBUF && type != BPF_MAP_TYPE_PERF_EVENT_ARRAY))
		return {};
	if (map.shared) {
		warn_(format("%s: %s is pinned, so its records are left for its own reader",
			     object->path().c_str(), map.name.c_str()));
		return {};
	}

	Buffer &buffer = *buffers_.emplace_back(new Buffer{*this, object, map, "bpf:" + map.name});
	perf_event_attr attr = output_event();
	if (type == BPF_MAP_TYPE_RINGBUF)
		buffer.ring.reset(ring_buffer__new(fd, Buffer::take_from_ring, &buffer, nullptr));
	else
		buffer.perf.reset(perf_buffer__new_raw(fd, PERF_BUFFER_PAGES, &attr,
						       Buffer::take_from_perf, &buffer, nullptr));
	if (!buffer.ring && !buffer.perf)
		return fail_errno("%s: cannot read %s", object->path().c_str(), map.name.c_str());
	return {};
}

bool ObjectBuffers::is_full() const
{
	return waiting_bytes_ + waiting_.size() * sizeof(Waiting) > MOST_BYTES_WAITING;
}

void ObjectBuffers::keep(uint64_t time, Waiting record)
{
	waiting_bytes_ += record.bytes.size();
	waiting_.emplace_hint(waiting_.end(), time, std::move(record));
}

void ObjectBuffers::poll()
{
	polled_ = monotonic_ns();
	for (size_t index = 0; index < buffers_.size() && !is_full(); index++) {
		const Buffer &buffer = *buffers_[index];
		if (buffer.ring)
			ring_buffer__consume(buffer.ring.get());
		else
			perf_buffer__consume(buffer.perf.get());
	}
}

TypedValue ObjectBuffers::decode(Buffer &buffer, std::string bytes)
{
	const btf *types = bpf_object__btf(buffer.object->handle());
	const size_t size = bytes.size(), padding = buffer.perf ? MOST_PADDING : 0;
	const auto [known, is_new] = buffer.types.try_emplace(size);
	uint32_t &type = known->second;
	if (is_new)
		type = record_type(*buffer.object, buffer.map, size - std::min(size, padding),
				   size);
	if (!type && !std::exchange(buffer.untyped, true))
		warn_(format(
			"%s: the BTF does not say what the records of %s are, so they are printed as bytes; add __type(value, struct NAME) to the map",
			buffer.object->path().c_str(), buffer.map.name.c_str()));

	// A record may stop short of its type, as where that ends in a string.
	if (type)
		bytes.resize(std::max<int64_t>(btf__resolve_size(types, type), size));
	TypedValue value = decode_value(types, type, {bytes});
	if (value.shape == TypedValue::Shape::Record)
		return value;
	TypedValue record;
	record.shape = TypedValue::Shape::Record;
	record.parts.emplace_back(std::move(value)).name = "value";
	return record;
}

void ObjectBuffers::take_until(uint64_t time, const Handler &handler)
{
	if (time >= polled_ && !buffers_.empty())
		poll();
	while (!waiting_.empty() && waiting_.begin()->first <= time) {
		const auto oldest = waiting_.extract(waiting_.begin());
		Waiting &record = oldest.mapped();
		waiting_bytes_ -= record.bytes.size();
		handler({record.buffer->name, oldest.key(), record.pid, record.tid, record.comm,
			 decode(*record.buffer, std::move(record.bytes))});
	}
}

// The first turn may find no room for all that the kernel has.
void ObjectBuffers::take_rest(const Handler &handler)
{
	for (bool more = true; more;) {
		poll();
		more = is_full();
		take_until(UINT64_MAX, handler);
	}
}

std::vector<std::pair<std::string, std::string>> ObjectBuffers::marks() const
{
	std::vector<std::pair<std::string, std::string>> marks;
	std::map<const BpfObject *, std::string> rings; // an object's losses are counted together
	const auto mark_lost = [&](const std::string &name, uint64_t lost) {
		if (lost)
			marks.emplace_back(name, format("%" PRIu64 " records were lost", lost));
	};

	for (const auto &buffer : buffers_) {
		if (buffer->perf) {
			mark_lost(buffer->name, lost_in(buffer->perf.get()));
		} else if (buffer->object->ring_losses()) {
			std::string &names = rings[buffer->object.get()];
			names += (names.empty() ? "" : ",") + buffer->name;
		} else {
			marks.emplace_back(
				buffer->name,
				"its programs could not be made to stamp their records, which have the time at which they were read; -v says why");
		}
	}
	for (const auto &[object, names] : rings)
		mark_lost(names, lost_in_rings(*object->ring_losses()));
	return marks;
}

} // namespace nee
