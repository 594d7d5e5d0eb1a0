// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/backend.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr const char *PMU_TYPE_FILE = "/sys/bus/event_source/devices/lwfp/type";
constexpr size_t USUAL_ENCLAVES = 8;

const char *refusal_reason(int code)
{
	switch (code) {
	case EFAULT:
		return "it is not mapped, or cannot be read";
	case ENOEXEC:
		return "it is not executable";
	case EROFS:
		return "it is in a shared mapping, where a breakpoint would reach other processes";
	case EBUSY:
		return "a breakpoint is there already, from a debugger, a uprobe or the runtime";
	case ENXIO:
		return "its semaphore is not in private, writable memory";
	case EILSEQ:
		return "its bytes are not an instruction";
	case EOPNOTSUPP:
		return "its instruction cannot be displaced; try the next one with +OFFSET";
	case EADDRINUSE:
		return "its instruction overlaps one that is probed already";
	case ERANGE:
		return "no memory within its instruction's reach is free for a copy";
	case ENOSPC:
		return "you have as many sites as the sysctl kernel.lwfp_max_sites allows";
	default:
		return strerror(code);
	}
}

Error request_failed(pid_t tid)
{
	const int code = errno;
	switch (code) {
	case EACCES:
	case EPERM:
		return {format("process %d is not yours to probe: permission denied; probing needs the right to ptrace it (see kernel.yama.ptrace_scope)",
			       tid),
			code};
	case ESRCH:
		return {format("process %d has exited", tid), code};
	case EMEDIUMTYPE:
		return {format("process %d is not a 64-bit program", tid), code};
	default:
		return fail_errno("cannot probe process %d", tid);
	}
}

template <typename Request>
Request sized_request()
{
	Request request{};
	request.size = sizeof(request);
	return request;
}

perf_event_attr lwfp_event(uint32_t type)
{
	auto attr = sized_request<perf_event_attr>();
	attr.type = type;
	attr.disabled = 1;
	attr.exclude_kernel = 1;
	attr.exclude_hv = 1;
	return attr;
}

// It is on the tool itself and never enabled: it only names a set.
Result<Fd> open_owner(uint32_t type, bool inherit)
{
	perf_event_attr attr = lwfp_event(type);
	attr.inherit = inherit;
	Fd event = open_perf_event(attr, 0);
	if (event)
		return event;
	return fail_errno(errno == EACCES ? "cannot use LWFP with this kernel.perf_event_paranoid"
					  : "cannot open an LWFP event");
}

int send_program(int set, unsigned long command, const Expression &program)
{
	auto request = sized_request<lwfp_filter>();
	request.nr = program.size();
	request.insns = reinterpret_cast<uintptr_t>(program.data());
	return ioctl(set, command, &request);
}

class LwfpSet final : public ProbeSet {
public:
	LwfpSet(uint32_t type, Fd owner, uint32_t site_flags = 0)
		: type_(type), site_flags_(site_flags), owner_(std::move(owner))
	{
	}

	Result<std::vector<Status>> add(pid_t tid,
					const std::vector<SiteRequest> &requests) override
	{
		std::vector<lwfp_site> sites;
		for (const SiteRequest &request : requests)
			sites.push_back({request.address, request.cookie, site_flags_, 0,
					 request.semaphore, NEE_TRY(number_of(request.program)),
					 0});
		NEE_CHECK(change(LWFP_IOC_ADD, tid, sites));

		std::vector<Status> outcomes;
		for (const lwfp_site &site : sites) {
			if (site.status && site.status != -EEXIST)
				outcomes.emplace_back(
					Error{refusal_reason(-site.status), -site.status});
			else
				outcomes.emplace_back();
		}
		return outcomes;
	}

	void remove(pid_t tid, const std::vector<uint64_t> &addresses) override
	{
		std::vector<lwfp_site> sites(addresses.size());
		for (size_t index = 0; index < sites.size(); index++)
			sites[index].addr = addresses[index];
		if (sites.empty())
			return;
		const uint64_t overwritten = info().overwritten;
		// A site that cannot be removed has ended with its code or its process.
		(void)change(LWFP_IOC_REMOVE, tid, sites);
		ended_unwanted_ += info().overwritten - overwritten;
		ended_unwanted_ +=
			std::count_if(sites.begin(), sites.end(),
				      [](const lwfp_site &site) { return site.status == -ENOENT; });
	}

	void verify(pid_t tid) override { send(LWFP_IOC_LIST, tid, nullptr, 0); }

	// A runtime overwrites the code that it has given up, and no call is missed by that.
	SiteLosses losses() const override
	{
		const lwfp_info now = info();
		const uint64_t ended = now.overwritten + now.unmapped + now.failed;
		return {std::min<uint64_t>(now.overwritten,
					   ended - std::min(ended, ended_unwanted_)),
			now.failed, now.unreadable};
	}

	int fd() const override { return owner_.get(); }

	perf_event_attr counting_event() const override
	{
		perf_event_attr attr = lwfp_event(type_);
		attr.config = LWFP_CONFIG_SHARE | uint64_t(fd()) << LWFP_CONFIG_FD_SHIFT;
		return attr;
	}

private:
	lwfp_info info() const
	{
		auto info = sized_request<lwfp_info>();
		ioctl(fd(), LWFP_IOC_INFO, &info);
		return info;
	}

	int send(unsigned long command, pid_t tid, lwfp_site *sites, size_t count)
	{
		auto request = sized_request<lwfp_sites>();
		request.pid = tid;
		request.nr = count;
		request.site_size = sizeof(lwfp_site);
		request.sites = reinterpret_cast<uintptr_t>(sites);
		return ioctl(fd(), command, &request);
	}

	// Sites with the same program share one copy in the kernel.
	Result<uint32_t> number_of(const Expression &program)
	{
		if (program.empty())
			return 0;
		uint32_t &number = programs_[{reinterpret_cast<const char *>(program.data()),
					      program.size() * sizeof(lwfp_filter_insn)}];
		const int added =
			number ? number : send_program(fd(), LWFP_IOC_ADD_PROGRAM, program);
		if (added < 0)
			return fail_errno("the kernel refused its filter or arguments");
		return number = added;
	}

	Status change(unsigned long command, pid_t tid, std::vector<lwfp_site> &sites)
	{
		for (size_t done = 0; done < sites.size(); done += LWFP_MAX_BATCH) {
			if (send(command, tid, &sites[done],
				 std::min<size_t>(sites.size() - done, LWFP_MAX_BATCH)) < 0)
				return request_failed(tid);
		}
		return {};
	}

	uint32_t type_;
	uint32_t site_flags_;
	Fd owner_;
	std::map<std::string, uint32_t> programs_;
	uint64_t ended_unwanted_ = 0; // sites found dead only as they were removed
};

class LwfpWatch final : public Watch {
public:
	LwfpWatch(Fd fd, LwfpSet hooks) : hooks_(std::move(hooks)), fd_(std::move(fd)) {}

	Status add_hook(pid_t tid, const Hook &hook) override
	{
		return NEE_TRY(hooks_.add(tid, {{hook.address, 0, hook.semaphore, hook.program}}))
			.front();
	}

	void remove_hook(pid_t tid, uint64_t address) override { hooks_.remove(tid, {address}); }

	int fd() const override { return fd_.get(); }

	std::optional<Notice> next() override
	{
		// In the order of enum lwfp_notice_type.
		constexpr Notice::Type TYPES[] = {Notice::Type::Lost, Notice::Type::Exec,
						  Notice::Type::Map,  Notice::Type::Fork,
						  Notice::Type::Exit, Notice::Type::Hook};
		char bytes[sizeof(lwfp_notice) + sizeof(lwfp_hit) + sizeof(HookHit::values)] = {};
		if (::read(fd(), bytes, sizeof(bytes)) <= 0)
			return std::nullopt;
		lwfp_notice notice;
		memcpy(&notice, bytes, sizeof(notice));
		HookHit hit{notice.addr, {}};
		memcpy(hit.values, bytes + sizeof(notice) + sizeof(lwfp_hit), sizeof(hit.values));
		return Notice{TYPES[notice.type],
			      notice.id,
			      notice.pid,
			      notice.parent,
			      {notice.addr, notice.addr + notice.len},
			      hit};
	}

	void release(const Notice &notice) override { ioctl(fd(), LWFP_IOC_RELEASE, notice.id); }

private:
	LwfpSet hooks_;
	Fd fd_;
};

class LwfpBackend final : public Backend {
public:
	LwfpBackend(uint32_t type, Fd control) : type_(type), control_(std::move(control)) {}

	Result<std::unique_ptr<ProbeSet>> create_set(const Expression &filter,
						     bool inherit) override
	{
		Fd owner = NEE_TRY(open_owner(type_, inherit));
		if (!filter.empty() && send_program(owner.get(), LWFP_IOC_SET_FILTER, filter))
			return fail_errno("the kernel refused the filter");
		return std::unique_ptr<ProbeSet>(new LwfpSet(type_, std::move(owner)));
	}

	Result<std::unique_ptr<Watch>> watch(pid_t tid, bool inherit, unsigned hold_ms) override
	{
		LwfpSet hooks(type_, NEE_TRY(open_owner(type_, inherit)), LWFP_SITE_HOLD);
		auto request = sized_request<lwfp_watch>();
		request.flags = inherit ? LWFP_WATCH_INHERIT : 0;
		request.pid = tid;
		request.notices = 1 << LWFP_NOTICE_EXEC | 1 << LWFP_NOTICE_MAP |
				  1 << LWFP_NOTICE_EXIT | 1 << LWFP_NOTICE_SITE |
				  inherit << LWFP_NOTICE_FORK;
		request.timeout_ms = hold_ms;
		Fd notices(ioctl(hooks.fd(), LWFP_IOC_WATCH, &request));
		if (!notices || fcntl(notices.get(), F_SETFL, O_NONBLOCK))
			return request_failed(tid);
		return std::unique_ptr<Watch>(new LwfpWatch(std::move(notices), std::move(hooks)));
	}

	size_t read(pid_t tid, uint64_t address, void *buffer, size_t size) override
	{
		auto request = sized_request<lwfp_read>();
		request.pid = tid;
		request.len = std::min<size_t>(size, INT32_MAX);
		request.addr = address;
		request.buf = reinterpret_cast<uintptr_t>(buffer);
		return std::max(ioctl(control_.get(), LWFP_IOC_READ, &request), 0);
	}

	Result<EnclaveTable> enclaves(pid_t tid) override
	{
		std::vector<lwfp_enclave_info> found(USUAL_ENCLAVES);
		auto request = sized_request<lwfp_enclaves>();

		request.pid = tid;
		request.info_size = sizeof(lwfp_enclave_info);
		do {
			request.nr = found.size();
			request.enclaves = reinterpret_cast<uintptr_t>(found.data());
			const int count = ioctl(control_.get(), LWFP_IOC_ENCLAVES, &request);
			if (count < 0)
				return request_failed(tid);
			found.resize(count);
		} while (found.size() > request.nr);

		EnclaveTable table{{}, request.evictions};
		for (const lwfp_enclave_info &info : found)
			table.enclaves.push_back({{info.base, info.base + info.len},
						  info.flags & LWFP_ENCLAVE_DEBUG
							  ? Enclave::Mode::Debug
							  : Enclave::Mode::Production,
						  info.threads,
						  bool(info.flags & LWFP_ENCLAVE_INITIALIZED)});
		return table;
	}

	perf_event_attr source_event(lwfp_source source) const override
	{
		perf_event_attr attr = lwfp_event(type_);

		attr.config = uint64_t(source) << LWFP_CONFIG_SOURCE_SHIFT;
		return attr;
	}

private:
	uint32_t type_;
	Fd control_;
};

} // namespace

Result<std::unique_ptr<Backend>> open_lwfp_backend()
{
	const Result<std::string> text = read_file(PMU_TYPE_FILE);
	const auto type = text ? parse_number(trim(*text)) : std::nullopt;
	if (!type)
		return fail("this kernel has no LWFP; boot one built with CONFIG_LWFP");
	Fd control = NEE_TRY(open_owner(*type, false));
	return std::unique_ptr<Backend>(new LwfpBackend(*type, std::move(control)));
}

EnclaveLister lister_of(Backend *backend)
{
	if (!backend)
		return nullptr;
	return [backend](pid_t tid) { return backend->enclaves(tid); };
}

Process::MemoryReader reader_of(Backend *backend)
{
	if (!backend)
		return nullptr;
	return [backend](pid_t tid, uint64_t address, void *buffer, size_t size) {
		return backend->read(tid, address, buffer, size);
	};
}

} // namespace nee
