// SPDX-License-Identifier: GPL-2.0
#include "nee/record/frame_readers.hpp"

#include <algorithm>
#include <linux/perf_event.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"

namespace nee {
namespace {

constexpr uint64_t BATCHES_PER_RELOAD = 50;
// A runtime that is starting maps its heap and its code, which its reader waits for.
constexpr uint64_t STARTING_TIME = 2 * NS_PER_SECOND;
// Samples go on after the notice of an exit, and after the run has ended.
constexpr uint64_t SAMPLED_AFTER_EXIT = 10 * NS_PER_SECOND;
constexpr size_t HEAD_BYTES = 16 << 10;

// As execvp() would find it, and without links.
std::string path_of_command(const std::string &name)
{
	const char *variable = getenv("PATH");
	std::string_view folders = variable && !contains(name, "/") ? variable : "";

	while (!folders.empty()) {
		const std::string folder(folders.substr(0, folders.find(':')));
		const std::string path = format("%s/%s", folder.c_str(), name.c_str());

		if (!access(path.c_str(), X_OK))
			return real_path(path);
		folders.remove_prefix(std::min(folder.size() + 1, folders.size()));
	}
	return real_path(name);
}

std::string head_of(const std::string &path)
{
	const Result<Fd> file = open_regular(path);
	std::string head(HEAD_BYTES, '\0');

	head.resize(file ? std::max<ssize_t>(read(file->get(), head.data(), head.size()), 0) : 0);
	return head;
}

} // namespace

void FrameReaders::follow(const CodeRecord &record, const Process::MemoryReader &read)
{
	const auto live = live_.find(record.pid);

	if (live != live_.end()) {
		const bool exits = record.type == CodeRecord::Type::Exit;

		if (exits || record.type == CodeRecord::Type::Exec) {
			live->second.reader->until = record.time + (exits ? SAMPLED_AFTER_EXIT : 0);
			live_.erase(live);
		}
		return;
	}
	if (record.type != CodeRecord::Type::Load || !record.unit->source->elf)
		return;
	for (const Runtime *runtime : known_runtimes()) {
		std::shared_ptr<FrameReader> frames = runtime->read_frames(record.unit);
		Result<Process> process = frames ? Process::open(record.pid, read) : Error();

		if (!process)
			continue;
		Reader &reader =
			readers_.emplace(record.pid, Reader{frames, record.earliest})->second;

		frames->end_batch(*process);
		live_.emplace(record.pid, Live{std::move(*process), &reader});
		return;
	}
}

void FrameReaders::preview(const nee_sample &sample)
{
	const auto live = live_.find(pid_t(sample.pid));

	if (live == live_.end() || sample.time < live->second.reader->since)
		return;
	SampledStack stack = sampled_stack(sample);
	const uint64_t *end = sample.chain + sample.chain_size;

	if (const uint64_t *user = std::find(sample.chain, end, PERF_CONTEXT_USER); user != end)
		stack.chain.assign(user + 1, end);
	live->second.reader->frames->preview(live->second.process, stack);
}

void FrameReaders::preview(int header, int file, bool all)
{
	const auto visit = [](void *readers, const nee_sample *sample) {
		static_cast<FrameReaders *>(readers)->preview(*sample);
	};

	if (!active())
		return;
	if (nee_growing_file *opened = file_ ? nullptr : nee_growing_file_open(header, file))
		file_.reset(opened, nee_growing_file_close);
	for (bool more = bool(file_); more;)
		more = nee_growing_file_read(file_.get(), visit, this) && all;
	batches_++;
	for (auto &[pid, live] : live_) {
		live.reader->frames->end_batch(live.process);
		// After an empty batch, a reader makes the checks that it has put off.
		if (all)
			live.reader->frames->end_batch(live.process);
		if (batches_ % BATCHES_PER_RELOAD == 0 ||
		    monotonic_ns() - live.reader->since < STARTING_TIME)
			live.process.reload_mappings();
	}
}

void FrameReaders::forget_before(uint64_t time)
{
	for (auto next = readers_.begin(); next != readers_.end();) {
		next->second.frames->forget_before(time);
		next = next->second.until < time ? readers_.erase(next) : std::next(next);
	}
}

FrameReader *FrameReaders::find(pid_t pid, uint64_t time) const
{
	FrameReader *found = nullptr;

	for (auto [next, end] = readers_.equal_range(pid); next != end; ++next) {
		if (next->second.since <= time && time < next->second.until)
			found = next->second.frames.get();
	}
	return found;
}

std::vector<std::string> FrameReaders::warnings() const
{
	std::vector<std::string> lines;

	for (const auto &[pid, reader] : readers_) {
		const std::string line = reader.frames->warning();

		if (!line.empty() && !std::count(lines.begin(), lines.end(), line))
			lines.push_back(line);
	}
	return lines;
}

SampledStack sampled_stack(const nee_sample &sample)
{
	SampledStack stack{pid_t(sample.tid), sample.time};

	if (sample.user_regs && sample.stack) {
		stack.innermost = Frame::from_perf_registers(sample.user_regs);
		stack.dump = {stack.innermost.sp(), {sample.stack, sample.stack_size}};
	} else if (sample.in_user_mode) {
		stack.innermost.registers[arch::INSTRUCTION_POINTER] = sample.ip;
	}
	return stack;
}

std::string call_graph_for(const std::string &asked, const Target &target, const CodeLog &log)
{
	if (asked != "fp" && asked != "dwarf")
		return asked;
	const std::string path = path_of_command(
		target.launched() ? target.command.front() : format("/proc/%d/exe", target.pid));
	const std::string head = head_of(path);
	uint32_t bytes = 0;

	for (const Runtime *runtime : known_runtimes()) {
		const auto loads_it = [&](const CodeRecord &record) {
			return record.unit && record.unit->source->elf &&
			       runtime->read_frames(record.unit);
		};

		if (runtime->stack_bytes() > bytes &&
		    (runtime->may_be_started_by(path, head) ||
		     std::any_of(log.begin(), log.end(), loads_it)))
			bytes = runtime->stack_bytes();
	}
	return bytes ? format("dwarf,%u", bytes) : asked;
}

uint32_t top_bytes_for(const CodeLog &log)
{
	uint32_t bytes = 0;

	for (const CodeRecord &record : log) {
		for (const Runtime *runtime : known_runtimes()) {
			if (const auto reader = record.unit && record.unit->source->elf
							? runtime->read_frames(record.unit)
							: nullptr)
				bytes = std::max(bytes, reader->top_bytes());
		}
	}
	return bytes;
}

} // namespace nee
