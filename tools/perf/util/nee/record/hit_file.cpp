// SPDX-License-Identifier: GPL-2.0
#include "nee/record/hit_file.hpp"

#include <algorithm>
#include <cstring>
#include <unistd.h>

#include "nee/arch/x86_64/registers.hpp"

namespace nee {
namespace {

constexpr size_t WORD = sizeof(uint64_t);
constexpr size_t WRITE_BYTES = 1 << 20;
// Hits of several CPUs alternate between places in the file, so a longer read would be wasted.
constexpr uint64_t READ_BYTES = 4 << 10;

// The registers, frames, stack and raw data follow it, and then padding to a whole word.
struct StoredHit {
	uint64_t ip;
	pid_t pid;
	pid_t tid;
	int cpu;
	uint32_t probe;
	uint32_t register_bytes;
	uint32_t frame_bytes;
	uint32_t stack_bytes;
	uint32_t raw_bytes;
};

// An estimate. A stack dump shrinks to a few percent as it is unwound.
uint64_t room_to_finish(size_t hits, uint64_t bytes)
{
	constexpr uint64_t HEADER_BYTES = 96 << 10, SAMPLE_BYTES = 256, DUMP_SHARE = 16;

	return HEADER_BYTES + hits * SAMPLE_BYTES + bytes / DUMP_SHARE;
}

const uint64_t *words_at(const char *bytes)
{
	return reinterpret_cast<const uint64_t *>(bytes);
}

} // namespace

nee_sample sample_of(const DirectHit &hit, std::vector<uint64_t> &chain)
{
	nee_sample sample = {};

	chain = {PERF_CONTEXT_USER, hit.ip};
	chain.insert(chain.end(), hit.frames.begin(), hit.frames.end());
	sample.pid = hit.pid;
	sample.tid = hit.tid;
	sample.time = hit.time;
	sample.in_user_mode = true;
	sample.user_regs = hit.registers;
	sample.stack = hit.registers ? hit.stack.data() : nullptr;
	sample.stack_size = hit.stack.size();
	sample.ip = hit.ip;
	sample.chain = chain.data();
	sample.chain_size = chain.size();
	sample.raw = hit.raw.data();
	sample.raw_size = hit.raw.size();
	return sample;
}

void HitFile::add(size_t probe, const DirectHit &hit)
{
	const StoredHit stored{hit.ip,
			       hit.pid,
			       hit.tid,
			       hit.cpu,
			       uint32_t(probe),
			       uint32_t(hit.registers ? sizeof(arch::RegisterValues) : 0),
			       uint32_t(hit.frames.size() * WORD),
			       uint32_t(hit.stack.size()),
			       uint32_t(hit.raw.size())};
	const size_t start = buffer_.size();

	if (!status_)
		return;
	buffer_.append(reinterpret_cast<const char *>(&stored), sizeof(stored));
	if (hit.registers)
		buffer_.append(reinterpret_cast<const char *>(hit.registers),
			       stored.register_bytes);
	if (!hit.frames.empty())
		buffer_.append(reinterpret_cast<const char *>(hit.frames.data()),
			       stored.frame_bytes);
	buffer_.append(hit.stack).append(hit.raw).append(-buffer_.size() % WORD, '\0');
	index_.push_back({hit.time, written_ + start, buffer_.size() - start});
	if (buffer_.size() >= WRITE_BYTES)
		status_ = flush();
}

Status HitFile::write_buffer()
{
	if (!file_)
		file_.emplace(NEE_TRY(PendingFile::create(output_)));
	return file_->write(buffer_);
}

Status HitFile::flush()
{
	if (!status_ || buffer_.empty())
		return status_;
	status_ = write_buffer();
	written_ += buffer_.size();
	buffer_.clear();
	if (status_)
		return status_;

	// The disk may be full, so the last hits make room for the recording of the others.
	const uint64_t size = file_ ? std::max<off_t>(lseek(file_->fd(), 0, SEEK_END), 0) : 0;
	while (!index_.empty() && written_ + room_to_finish(index_.size(), written_) > size) {
		written_ = index_.back().offset;
		index_.pop_back();
	}
	if (file_ && ftruncate(file_->fd(), off_t(written_)))
		return fail_errno("%s; cannot shorten the probes' samples",
				  status_.error().message.c_str());
	return status_;
}

void HitFile::rewind()
{
	taken_ = bytes_taken_ = 0;
	std::stable_sort(index_.begin(), index_.end(), [](const Entry &one, const Entry &other) {
		return one.time < other.time;
	});
}

Result<const char *> HitFile::read(const Entry &entry)
{
	if (entry.offset < buffer_offset_ ||
	    entry.offset + entry.size > buffer_offset_ + buffer_.size()) {
		buffer_offset_ = entry.offset;
		buffer_.resize(std::clamp(READ_BYTES, entry.size, written_ - entry.offset));
		if (pread(file_->fd(), buffer_.data(), buffer_.size(), entry.offset) !=
		    ssize_t(buffer_.size()))
			return fail_errno("cannot read the probes' samples back");
	}
	return &buffer_[entry.offset - buffer_offset_];
}

Status HitFile::take_before(uint64_t time, const Visitor &visit)
{
	for (; taken_ < index_.size() && index_[taken_].time < time; taken_++) {
		const Entry &entry = index_[taken_];
		const char *next = NEE_TRY(read(entry));
		const auto take = [&next](size_t size) { return std::exchange(next, next + size); };
		StoredHit stored;

		memcpy(&stored, take(sizeof(stored)), sizeof(stored));
		DirectHit hit{entry.time, stored.pid, stored.tid, stored.cpu, stored.ip, {}, 0};

		if (stored.register_bytes)
			hit.registers = words_at(take(stored.register_bytes));
		hit.frames = {words_at(take(stored.frame_bytes)), stored.frame_bytes / WORD};
		hit.stack = {take(stored.stack_bytes), stored.stack_bytes};
		hit.raw = {take(stored.raw_bytes), stored.raw_bytes};
		bytes_taken_ += entry.size;
		visit(stored.probe, hit);
	}
	return {};
}

} // namespace nee
