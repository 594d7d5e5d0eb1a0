// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/bench_workload.hpp"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <cstdlib>
#include <fcntl.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <unistd.h>

#include "nee/arch/x86_64/bench_targets.hpp"
#include "nee/base/text.hpp"
#include "nee/bpf/assembler.hpp"

namespace nee {
namespace {

// What BPF_PROG_TEST_RUN takes without fragments.
constexpr size_t MAX_PACKET_BYTES = 3520;

struct Getppid : Workload {
	Getppid() : Workload("getppid") {}
	long call() override { return syscall(arch::GETPPID_CALL); }
};

struct Openat : Workload {
	Openat() : Workload("openat") {}
	~Openat() override
	{
		if (temporary)
			unlink(path.c_str());
	}
	long call() override
	{
		return syscall(arch::OPENAT_CALL, AT_FDCWD, path.c_str(), O_RDONLY);
	}
	void release(long file) override { close(int(file)); }

	std::string path;
	bool temporary = false;
};

struct Read : Workload {
	Read() : Workload("read") {}
	long call() override { return syscall(arch::READ_CALL, file.get(), &byte, 1); }

	Fd file{open("/dev/zero", O_RDONLY | O_CLOEXEC)};
	char byte = 0;
};

struct Function : Workload {
	Function() : Workload("function") {}
	long call() override
	{
		nee_workload_function();
		return 0;
	}
};

template <typename Header>
std::string bytes_of(const Header &header)
{
	return {reinterpret_cast<const char *>(&header), sizeof(header)};
}

uint16_t checksum_of(const std::string &header)
{
	uint32_t sum = 0;
	for (size_t index = 0; index < header.size(); index += 2)
		sum += uint8_t(header[index]) << 8 | uint8_t(header[index + 1]);
	return ~(sum % UINT16_MAX);
}

} // namespace

std::unique_ptr<Workload> getppid_workload()
{
	return std::make_unique<Getppid>();
}

Result<std::unique_ptr<Workload>> openat_workload(const std::string &path)
{
	auto workload = std::make_unique<Openat>();
	workload->path = path;
	if (path.empty()) {
		const char *folder = getenv("TMPDIR");
		workload->path = format("%s/perf-nee-XXXXXX", folder && *folder ? folder : "/tmp");
		workload->temporary = bool(Fd(mkstemp(workload->path.data())));
		if (!workload->temporary)
			return fail_errno("cannot create %s; give --file", workload->path.c_str());
	}
	NEE_CHECK(open_regular(workload->path));
	return std::unique_ptr<Workload>(std::move(workload));
}

Result<std::unique_ptr<Workload>> read_workload()
{
	auto workload = std::make_unique<Read>();
	if (!workload->file)
		return fail_errno("cannot open /dev/zero");
	return std::unique_ptr<Workload>(std::move(workload));
}

std::unique_ptr<Workload> function_workload()
{
	return std::make_unique<Function>();
}

uint64_t workload_function_address()
{
	return reinterpret_cast<uintptr_t>(nee_workload_function);
}

Result<std::unique_ptr<PacketWorkload>> PacketWorkload::create(std::string packet)
{
	if (packet.size() < ETHER_HDR_LEN || packet.size() > MAX_PACKET_BYTES)
		return fail("a packet is one Ethernet frame, of %d to %zu bytes", ETHER_HDR_LEN,
			    MAX_PACKET_BYTES);
	Assembler empty;
	empty.return_value(XDP_PASS);

	std::unique_ptr<PacketWorkload> workload(new PacketWorkload);
	workload->packet_ = std::move(packet);
	workload->empty_ = NEE_TRY(empty.load_program("nee_empty", {BPF_PROG_TYPE_XDP, BPF_XDP}));
	return workload;
}

// One packet a call: with more, the kernel would rebuild its dispatcher each time,
// and give the program a packet that it may have rewritten.
long PacketWorkload::call()
{
	bpf_test_run_opts run = {};
	run.sz = sizeof(run);
	run.data_in = packet_.data();
	run.data_size_in = packet_.size();
	const int result = bpf_prog_test_run_opts(program_ < 0 ? empty_.get() : program_, &run);
	verdict_ = run.retval;
	return result;
}

std::string PacketWorkload::verdict() const
{
	const char *const names[] = {"ABORTED", "DROP", "PASS", "TX", "REDIRECT"};
	return verdict_ < std::size(names) ? format("XDP_%s", names[verdict_])
					   : std::to_string(verdict_);
}

std::string udp_packet(uint16_t port)
{
	constexpr uint16_t IP_BYTES = ETHER_MIN_LEN - ETHER_CRC_LEN - ETHER_HDR_LEN;
	constexpr uint32_t TEST_NET = 0xc0000200; // RFC 5737
	constexpr uint16_t FIRST_DYNAMIC_PORT = 49152;

	const ether_header link = {{2, 0, 0, 0, 0, 2}, {2, 0, 0, 0, 0, 1}, htons(ETHERTYPE_IP)};
	iphdr ip = {};
	ip.version = IPVERSION;
	ip.ihl = sizeof(ip) / sizeof(uint32_t);
	ip.tot_len = htons(IP_BYTES);
	ip.ttl = IPDEFTTL;
	ip.protocol = IPPROTO_UDP;
	ip.saddr = htonl(TEST_NET + 1);
	ip.daddr = htonl(TEST_NET + 2);
	ip.check = htons(checksum_of(bytes_of(ip)));
	udphdr udp = {};
	udp.source = htons(FIRST_DYNAMIC_PORT);
	udp.dest = htons(port);
	udp.len = htons(IP_BYTES - sizeof(ip));

	std::string packet = bytes_of(link) + bytes_of(ip) + bytes_of(udp);
	packet.resize(ETHER_HDR_LEN + IP_BYTES);
	return packet;
}

} // namespace nee
