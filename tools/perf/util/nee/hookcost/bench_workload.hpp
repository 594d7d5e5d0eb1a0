/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_HOOKCOST_BENCH_WORKLOAD_HPP
#define PERF_NEE_HOOKCOST_BENCH_WORKLOAD_HPP

#include <memory>
#include <string>

#include "nee/base/result.hpp"
#include "nee/base/system.hpp"

namespace nee {

// The call that a hook sits on.
class Workload {
public:
	explicit Workload(std::string name) : name_(std::move(name)) {}
	virtual ~Workload() = default;

	const std::string &name() const { return name_; }
	// Gets ready for one more call. It is not timed.
	virtual Status prepare() { return {}; }
	// Negative on failure, with errno set.
	virtual long call() = 0;
	// Gives back what a call returned. It is not timed.
	virtual void release(long) {}
	// Whether part of the call is done in a soft interrupt, as a packet's delivery is.
	virtual bool runs_soft_interrupts() const { return false; }

private:
	std::string name_;
};

std::unique_ptr<Workload> getppid_workload();
// Without a path, it opens an empty file of its own.
Result<std::unique_ptr<Workload>> openat_workload(const std::string &path);
// One byte of /dev/zero.
Result<std::unique_ptr<Workload>> read_workload();

// A function of the tool's own, which starts with a nop and returns.
std::unique_ptr<Workload> function_workload();
uint64_t workload_function_address();

// BPF_PROG_TEST_RUN of one packet.
class PacketWorkload : public Workload {
public:
	static Result<std::unique_ptr<PacketWorkload>> create(std::string packet);

	// A negative descriptor stands for a program that only returns XDP_PASS.
	void use(int program) { program_ = program; }
	long call() override;
	// "XDP_DROP" and so on, for the last packet.
	std::string verdict() const;

private:
	PacketWorkload() : Workload("xdp") {}

	std::string packet_;
	Fd empty_;
	int program_ = -1;
	uint32_t verdict_ = 0;
};

// Ethernet, IPv4 and UDP, in a frame of the least size.
std::string udp_packet(uint16_t port);

} // namespace nee

#endif
