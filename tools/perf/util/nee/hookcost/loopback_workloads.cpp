// SPDX-License-Identifier: GPL-2.0
#include "nee/hookcost/loopback_workloads.hpp"

#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <vector>

namespace nee {
namespace {

// Its server is on a port that the kernel chooses.
struct Loopback : Workload {
	using Workload::Workload;

	bool runs_soft_interrupts() const override { return true; }
	sockaddr *to() { return reinterpret_cast<sockaddr *>(&address); }

	Status serve(int type)
	{
		socklen_t size = sizeof(address);
		server.reset(socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
		if (!server || bind(server.get(), to(), size) ||
		    getsockname(server.get(), to(), &size) ||
		    (type == SOCK_STREAM && listen(server.get(), SOMAXCONN)))
			return fail_errno("cannot open a socket on 127.0.0.1");
		return {};
	}

	sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
	Fd server;
};

struct Connect : Loopback {
	Connect() : Loopback("connect") {}

	Status prepare() override
	{
		// A reset leaves no port in TIME_WAIT, and a hook may drop the handshake.
		const linger reset = {1, 0};
		const timeval patience = {1, 0};
		Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
		if (!client ||
		    setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) ||
		    setsockopt(client.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)))
			return fail_errno("cannot open a socket");
		clients.push_back(std::move(client));
		return {};
	}

	long call() override
	{
		const int result = connect(clients[connected++].get(), to(), sizeof(address));
		if (result && errno == EINPROGRESS)
			errno = ETIMEDOUT;
		return result;
	}

	void release(long) override
	{
		clients.clear();
		connected = 0;
		while (Fd(accept(server.get(), nullptr, nullptr)))
			continue;
	}

	std::vector<Fd> clients;
	size_t connected = 0;
};

struct Send : Loopback {
	Send() : Loopback("send") {}

	long call() override { return sendto(client.get(), &byte, 1, 0, to(), sizeof(address)); }
	void release(long) override { recv(server.get(), &byte, 1, 0); }

	Fd client{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
	char byte = 0;
};

Result<std::unique_ptr<Workload>> served(std::unique_ptr<Loopback> workload, int type)
{
	NEE_CHECK(workload->serve(type));
	return std::unique_ptr<Workload>(std::move(workload));
}

} // namespace

Result<std::unique_ptr<Workload>> connect_workload()
{
	return served(std::make_unique<Connect>(), SOCK_STREAM);
}

Result<std::unique_ptr<Workload>> send_workload()
{
	return served(std::make_unique<Send>(), SOCK_DGRAM);
}

Status enter_private_network()
{
	if (unshare(CLONE_NEWNET))
		return fail_errno("cannot create a network namespace");
	ifreq up = {{"lo"}, {}};
	up.ifr_flags = IFF_UP;
	if (ioctl(Fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)).get(), SIOCSIFFLAGS, &up))
		return fail_errno("cannot bring up the interface lo");
	return {};
}

} // namespace nee
