/* SPDX-License-Identifier: GPL-2.0 */
/* A back end that only notes what it is asked, and whose answers a test chooses. */
#ifndef PERF_NEE_UNIT_FAKE_BACKEND_HPP
#define PERF_NEE_UNIT_FAKE_BACKEND_HPP

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <sys/eventfd.h>

#include "nee/backend/router.hpp"

namespace nee {

// What a FakeBackend, its sets and its watch share with the test.
struct FakeKernel {
	using Site = std::pair<pid_t, uint64_t>;
	using Verdict = std::function<Status(uint64_t address)>;

	Backend::Traits traits{"fake site"};
	Verdict accepts = [](uint64_t) { return Status(); };
	Verdict arms = [](uint64_t) { return Status(); };
	std::function<void()> on_verify = [] {};
	uint64_t hits = 0;
	SetReport report;
	std::deque<Notice> notices; // call notify() to add one

	std::set<Site> sites;
	std::vector<uint64_t> released; // the ids of notices
	unsigned offers = 0;		// of a site, to any set
	Fd ready{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE)};

	void notify(const Notice &notice)
	{
		notices.push_back(notice);
		eventfd_write(ready.get(), 1);
	}

	std::vector<uint64_t> addresses(pid_t pid) const
	{
		std::vector<uint64_t> found;
		for (const auto &[owner, address] : sites) {
			if (owner == pid)
				found.push_back(address);
		}
		return found;
	}
};

class FakeSet final : public SiteSet {
public:
	explicit FakeSet(FakeKernel &kernel) : kernel_(kernel) {}

	std::vector<Status> add(const Process &process,
				const std::vector<SiteRequest> &sites) override
	{
		std::vector<Status> outcomes;
		for (const SiteRequest &site : sites) {
			kernel_.offers++;
			if (outcomes.emplace_back(kernel_.arms(site.address)))
				kernel_.sites.emplace(process.pid(), site.address);
		}
		return outcomes;
	}

	void remove(const Process &process, const std::vector<uint64_t> &addresses) override
	{
		for (const uint64_t address : addresses)
			kernel_.sites.erase({process.pid(), address});
	}

	void fork(pid_t parent, const Process &child) override
	{
		for (const uint64_t address : kernel_.addresses(parent))
			kernel_.sites.emplace(child.pid(), address);
	}

	void exit(pid_t pid) override
	{
		for (const uint64_t address : kernel_.addresses(pid))
			kernel_.sites.erase({pid, address});
	}

	bool manages(pid_t pid, const Range &addresses) const override
	{
		const auto first = kernel_.sites.lower_bound({pid, addresses.start});
		return !kernel_.traits.general && first != kernel_.sites.end() &&
		       *first < FakeKernel::Site(pid, addresses.end);
	}

	void verify(const Process &) override { kernel_.on_verify(); }
	Result<uint64_t> hits() const override { return kernel_.hits; }
	Status sample_hits(const std::shared_ptr<SampleOutlet> &, EventOpener *) override
	{
		return {};
	}
	uint64_t lost_samples() const override { return 0; }
	bool records_values() override { return true; }

	void add_to(SetReport &report) const override
	{
		report.overwritten += kernel_.report.overwritten;
		report.failed += kernel_.report.failed;
		report.unreadable += kernel_.report.unreadable;
	}

private:
	FakeKernel &kernel_;
};

class FakeWatch final : public Watch {
public:
	explicit FakeWatch(FakeKernel &kernel) : kernel_(kernel) {}

	int fd() const override { return kernel_.ready.get(); }

	std::optional<Notice> next() override
	{
		eventfd_t one;
		if (eventfd_read(fd(), &one))
			return std::nullopt;
		const Notice notice = kernel_.notices.front();
		kernel_.notices.pop_front();
		return notice;
	}

	void release(const Notice &notice) override { kernel_.released.push_back(notice.id); }
	Status add(pid_t) override { return {}; }
	Status add_hook(pid_t, const Hook &) override { return fail("it has no hooks"); }
	void remove_hook(pid_t, uint64_t) override {}

private:
	FakeKernel &kernel_;
};

class FakeBackend final : public Backend {
public:
	explicit FakeBackend(FakeKernel &kernel) : kernel_(kernel) {}

	Traits traits() const override { return kernel_.traits; }
	Status accepts(const Process &, uint64_t address) const override
	{
		return kernel_.accepts(address);
	}

	Result<std::unique_ptr<SiteSet>> create_set(const SetOptions &) override
	{
		return std::unique_ptr<SiteSet>(new FakeSet(kernel_));
	}

	Result<std::unique_ptr<Watch>> watch(const WatchOptions &) override
	{
		if (!kernel_.traits.watches)
			return fail("it cannot hold threads");
		return std::unique_ptr<Watch>(new FakeWatch(kernel_));
	}

private:
	FakeKernel &kernel_;
};

// The kernels must outlive it.
inline std::unique_ptr<Router> fake_router(const std::vector<FakeKernel *> &kernels)
{
	std::vector<std::unique_ptr<Backend>> backends;
	backends.reserve(kernels.size());
	for (FakeKernel *kernel : kernels)
		backends.push_back(std::make_unique<FakeBackend>(*kernel));
	return std::make_unique<Router>(std::move(backends));
}

} // namespace nee

#endif
