// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/router.hpp"

#include <algorithm>
#include <cerrno>
#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/target/ptrace_holder.hpp"

namespace nee {
namespace {

class RoutedSet final : public ProbeSet {
public:
	RoutedSet(std::unique_ptr<ProbeSet> lwfp, std::shared_ptr<StockSites> stock)
		: lwfp_(std::move(lwfp)), stock_(std::move(stock))
	{
	}

	Result<std::vector<Status>> add(pid_t tid, const std::vector<SiteRequest> &sites) override
	{
		return add_in(NEE_TRY(Process::open(tid)), sites);
	}

	Result<std::vector<Status>> add_in(const Process &process,
					   const std::vector<SiteRequest> &sites) override
	{
		if (!lwfp_)
			return stock_->add(process, sites);

		std::vector<SiteRequest> shared, usual;
		for (const SiteRequest &site : sites)
			(is_shared(process, site.address) ? shared : usual).push_back(site);
		const std::vector<Status> by_lwfp = NEE_TRY(lwfp_->add_in(process, usual));
		const std::vector<Status> by_register =
			shared.empty() ? std::vector<Status>() : stock_->add(process, shared);
		for (const Status &outcome : by_lwfp)
			lwfp_armed_ += bool(outcome);

		std::vector<Status> outcomes;
		auto next_usual = by_lwfp.begin(), next_shared = by_register.begin();
		for (const SiteRequest &site : sites)
			outcomes.push_back(is_shared(process, site.address) ? *next_shared++
									    : *next_usual++);
		return outcomes;
	}

	void remove(pid_t tid, const std::vector<uint64_t> &addresses) override
	{
		if (lwfp_)
			lwfp_->remove(tid, addresses);
		stock_->remove(tid, addresses);
	}

	void verify(pid_t tid) override
	{
		if (lwfp_)
			lwfp_->verify(tid);
	}

	SiteLosses losses() const override
	{
		SiteLosses losses = lwfp_ ? lwfp_->losses() : SiteLosses();
		losses.failed += stock_->losses().failed;
		losses.unreadable += stock_->losses().unreadable;
		return losses;
	}

	int fd() const override { return lwfp_ ? lwfp_->fd() : -1; }

	perf_event_attr counting_event() const override
	{
		if (lwfp_)
			return lwfp_->counting_event();
		// x86 has none of these, and perf would not sample a dummy event as it does others.
		perf_event_attr attr = {};
		attr.size = sizeof(attr);
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_EMULATION_FAULTS;
		attr.disabled = attr.exclude_kernel = attr.exclude_hv = 1;
		return attr;
	}

	StockSites *stock() const override { return stock_.get(); }

	Status check_room() const override
	{
		if (!stock_->shortage())
			return {};
		return fail("it has more sites than this kernel can give: %s; %s",
			    stock_->shortage()->message.c_str(),
			    lwfp_ ? "even with LWFP, shared code needs one for each site"
				  : "LWFP would probe any number of sites, in any private memory");
	}

	std::string describe() const override
	{
		const std::pair<uint64_t, const char *> kinds[] = {
			{lwfp_armed_, "LWFP site"},
			{stock_->uprobes_armed(), "uprobe"},
			{stock_->registers_armed(), "debug register"}};
		if (!stock_->uprobes_armed() && !stock_->registers_armed())
			return {};
		std::string text;
		for (const auto &[count, name] : kinds) {
			if (count)
				text += format("%s %" PRIu64 " %s%s",
					       text.empty() ? "used" : " and", count, name,
					       count == 1 ? "" : "s");
		}
		return text;
	}

private:
	static bool is_shared(const Process &process, uint64_t address)
	{
		const Mapping *mapping = process.mapping_at(address);
		return mapping && (mapping->shared || is_dual_mapped(process, *mapping)) &&
		       !is_enclave_device(mapping->path);
	}

	std::unique_ptr<ProbeSet> lwfp_; // null without LWFP
	std::shared_ptr<StockSites> stock_;
	uint64_t lwfp_armed_ = 0;
};

} // namespace

Result<std::unique_ptr<SiteRouter>> SiteRouter::open(BackendChoice choice)
{
	const bool lwfp_wanted = choice == BackendChoice::Any || choice == BackendChoice::Lwfp;
	std::unique_ptr<SiteRouter> router(new SiteRouter(
		choice, lwfp_wanted ? open_lwfp_backend()
				    : fail("enclave events need LWFP, which --backend rules out")));
	if (choice == BackendChoice::Lwfp)
		NEE_CHECK(router->has_lwfp());
	return router;
}

Status SiteRouter::has_lwfp() const
{
	return lwfp_ ? Status() : lwfp_.error();
}

Result<std::unique_ptr<ProbeSet>> SiteRouter::create_set(const Expression &filter, bool inherit)
{
	std::unique_ptr<ProbeSet> lwfp;
	if (lwfp_)
		lwfp = NEE_TRY((*lwfp_)->create_set(filter, inherit));
	if (choice_ == BackendChoice::Lwfp)
		return lwfp;
	const StockSites::Means means = {!lwfp_ && choice_ != BackendChoice::Breakpoint,
					 choice_ != BackendChoice::Uprobe};
	sets_.push_back(std::make_shared<StockSites>(means, filter, replaced_));
	return std::unique_ptr<ProbeSet>(new RoutedSet(std::move(lwfp), sets_.back()));
}

Result<std::unique_ptr<Watch>> SiteRouter::watch(pid_t tid, bool inherit, unsigned hold_ms)
{
	return lwfp_ ? (*lwfp_)->watch(tid, inherit, hold_ms)
		     : watch_by_ptrace(tid, inherit, hold_ms);
}

size_t SiteRouter::read(pid_t tid, uint64_t address, void *buffer, size_t size)
{
	if (lwfp_)
		return (*lwfp_)->read(tid, address, buffer, size);
	size = read_memory(tid, address, buffer, size);
	replaced_.restore(tid, address, static_cast<char *>(buffer), size);
	return size;
}

Result<EnclaveTable> SiteRouter::enclaves(pid_t tid)
{
	NEE_CHECK(has_lwfp());
	return (*lwfp_)->enclaves(tid);
}

perf_event_attr SiteRouter::source_event(lwfp_source source) const
{
	return (*lwfp_)->source_event(source);
}

void SiteRouter::follow(const Process &process)
{
	for (const auto &set : sets_)
		set->follow(process);
}

void SiteRouter::fork(pid_t parent, const Process &child)
{
	for (const auto &set : sets_)
		set->fork(parent, child);
}

void SiteRouter::forget(pid_t pid)
{
	for (const auto &set : sets_)
		set->forget(pid);
	replaced_.forget(pid);
}

void SiteRouter::disown()
{
	for (const auto &set : sets_)
		set->disown();
}

bool SiteRouter::has_stock_sites_in(pid_t pid) const
{
	return std::any_of(sets_.begin(), sets_.end(),
			   [pid](const auto &set) { return set->has_sites_in(pid); });
}

} // namespace nee
