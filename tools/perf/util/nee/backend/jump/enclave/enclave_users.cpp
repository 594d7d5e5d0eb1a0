// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/jump/enclave/enclave_users.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fcntl.h>

#include "nee/env/sgx/enclave.hpp"
#include "nee/env/sgx/gramine_threads.hpp"

namespace nee {
namespace {

// Each eight bytes take a debug read, while the process is stopped.
constexpr uint64_t STACK_BYTES = 16 << 10;

// In GPRSGX the flags come just before the address, and in a sigcontext just after it.
void add_saved_addresses(std::string_view stack, std::vector<uint64_t> &points)
{
	std::vector<uint64_t> words(stack.size() / sizeof(uint64_t));
	stack.copy(reinterpret_cast<char *>(words.data()), words.size() * sizeof(uint64_t));
	for (size_t at = 1; at + 1 < words.size(); at++) {
		if (arch::are_user_flags(words[at]))
			points.insert(points.end(), {words[at - 1], words[at + 1]});
	}
}

// Returns the address in the innermost.
uint64_t add_frames(std::string_view frames, std::vector<uint64_t> &points)
{
	uint64_t innermost = 0;
	for (lwfp_enclave_state frame; frames.size() >= sizeof(frame);) {
		memcpy(&frame, frames.data(), sizeof(frame));
		points.push_back(frame.regs[arch::INSTRUCTION_POINTER]);
		innermost = innermost ? innermost : points.back();
		add_saved_addresses(frames.substr(sizeof(frame), frame.stack_len), points);
		frames.remove_prefix(sizeof(frame) + frame.stack_len);
	}
	return innermost;
}

} // namespace

bool is_in_enclave(const Process &process, uint64_t address)
{
	const Mapping *mapping = process.mapping_at(address);
	return mapping && is_enclave_device(mapping->path);
}

Result<EnclaveThreads> read_enclave_threads(const Process &process, StoppedProcess &stopped)
{
	SsaReader reader(open_memory(process.live_thread(), O_RDONLY));
	std::map<uint64_t, EnclaveThreads::Thread> by_tcs;
	std::vector<uint64_t> points;
	for (const StoppedProcess::Context &context : stopped.contexts()) {
		const uint64_t *registers = context.registers.data();
		if (!is_at_enclave_exit(registers) ||
		    !is_in_enclave(process, registers[arch::TCS_REGISTER]))
			continue;
		// The frame of a signal whose handler has returned no longer fits any SSA frame.
		if (const auto state = reader.read_state(registers, STACK_BYTES))
			by_tcs[registers[arch::TCS_REGISTER]] = {add_frames(state->frames, points)};
		else if (!context.in_signal_frame)
			return Error{"a thread is in an enclave whose state cannot be read",
				     EAGAIN};
	}
	for (const StoppedProcess::Thread &host : stopped.threads()) {
		const std::optional<uint64_t> tcs = gramine_tcs(reader, host.other_pointer);
		const auto thread = tcs && is_in_enclave(process, *tcs)
					    ? read_gramine_thread(reader, *tcs, STACK_BYTES)
					    : std::nullopt;
		if (!thread)
			continue;
		by_tcs[*tcs].system_call = thread->system_call;
		// A signal's frame becomes the call's as its handler returns.
		if (thread->system_call)
			points.push_back((*thread->system_call)[arch::INSTRUCTION_POINTER]);
		for (const std::string &stack : thread->stacks)
			add_saved_addresses(stack, points);
	}

	EnclaveThreads all{{}, std::move(points)};
	std::sort(all.resume_points.begin(), all.resume_points.end());
	for (const auto &[tcs, thread] : by_tcs)
		all.threads.push_back(thread);
	return all;
}

// Until it runs another program, a child has its stack where its parent has.
std::vector<Process> sharers_of_enclave(const Process &process, uint64_t address)
{
	const Result<ProcessStat> own = read_process_stat(process.live_thread());
	std::vector<Process> sharers;
	for (const pid_t pid : own ? list_ids("/proc") : std::vector<pid_t>()) {
		const Result<ProcessStat> stat = read_process_stat(pid);
		if (pid == process.pid() || !stat || stat->start_stack != own->start_stack)
			continue;
		if (Result<Process> other = Process::open(pid);
		    other && is_in_enclave(*other, address))
			sharers.push_back(std::move(*other));
	}
	return sharers;
}

} // namespace nee
