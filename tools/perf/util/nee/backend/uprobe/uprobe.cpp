// SPDX-License-Identifier: GPL-2.0
/*
 * Probes through the kernel's uprobes, which reach any number of sites but only in files.
 * Sites in one mapping with the same statements are planted together, under one BPF program.
 */
#include "nee/backend/uprobe/uprobe.hpp"

#include <algorithm>
#include <cerrno>
#include <set>

#include "nee/arch/x86_64/idle_functions.hpp"
#include "nee/backend/hit_cost.hpp"
#include "nee/backend/managed_set.hpp"
#include "nee/backend/shared_code.hpp"
#include "nee/backend/uprobe/semaphores.hpp"
#include "nee/backend/uprobe/uprobes.hpp"

namespace nee {
namespace {

// The inode and the offset in it.
std::pair<uint64_t, uint64_t> place_of(const Mapping &mapping, uint64_t address)
{
	return {mapping.inode, address - mapping.start + mapping.offset};
}

class UprobeSet final : public ManagedSet {
public:
	UprobeSet(const SetOptions &options, ReplacedBytes &replaced)
		: ManagedSet(options), replaced_(replaced)
	{
	}

	void remap(const Process &process, const Range &held) override
	{
		ManagedSet::remap(process, held);
		semaphores_.raise(process, held);
	}

	void exit(pid_t pid) override
	{
		ManagedSet::exit(pid);
		semaphores_.forget(pid);
	}

	bool patches_code(pid_t pid) const override { return manages(pid, ALL_ADDRESSES); }
	Result<uint64_t> hits() const override { return runner_.hits(); }
	uint64_t lost_samples() const override { return runner_.lost_samples(); }

	Status sample_hits(const std::shared_ptr<SampleOutlet> &outlet, EventOpener *) override
	{
		return runner_.sample_into(outlet);
	}

	std::optional<HitCost> hit_cost(uint64_t address) override
	{
		if (address ? emulated_.count(address) : emulated_.size() > stepped_.size())
			return cost_on<arch::idle_emulated>();
		if (!address || stepped_.count(address))
			return cost_on<arch::idle_stepped>();
		return std::nullopt;
	}

	std::vector<uint64_t> sites_with_callers() const override
	{
		return {entries_.begin(), entries_.end()};
	}

	void add_to(SetReport &report) const override
	{
		ManagedSet::add_to(report);
		if (semaphores_.raised_late())
			report.inexact.emplace_back(
				"its semaphore was raised only after its library had begun to run");
	}

private:
	template <void (*FUNCTION)()>
	static HitCost cost_on()
	{
		static const HitCost cost = [] {
			ReplacedBytes replaced;
			UprobeSet own({}, replaced);
			return measure_hit_cost(own, FUNCTION);
		}();
		return cost;
	}

	struct Uprobe final : Site {
		using Site::Site;
		bool is_on(const Mapping &mapping) const override
		{
			return place == place_of(mapping, request.address);
		}
		bool is_orphan(const Process &process) const override
		{
			return !batch->serve(process);
		}
		void disown() override { batch->disown(); }

		std::shared_ptr<Uprobes> batch;
		std::pair<uint64_t, uint64_t> place;
	};
	void leave_copy(const Process &process, uint64_t address) override
	{
		replaced_.heal_copy(process, address);
	}

	using Indexes = std::vector<size_t>;

	std::vector<Armed> arm(const Process &process,
			       const std::vector<SiteRequest> &requests) override
	{
		std::vector<Armed> armed;
		std::map<std::pair<const Mapping *, std::string_view>, Indexes> groups;
		for (const SiteRequest &request : requests) {
			groups[{process.mapping_at(request.address), bytes_of(request.statements)}]
				.push_back(armed.size());
			armed.emplace_back(Error());
		}
		std::map<const Mapping *, Result<ProbedFile>> files;
		for (const auto &[key, alike] : groups) {
			if (!files.count(key.first))
				files.emplace(key.first, ProbedFile::open(process, *key.first));
			const Result<ProbedFile> &file = files.at(key.first);
			Indexes fit;
			for (const size_t index : alike) {
				const Status usable =
					file ? file->check_unchanged(process,
								     requests[index].address)
					     : file.error();
				if (usable)
					fit.push_back(index);
				else
					armed[index] = usable.error();
			}
			if (!fit.empty())
				plant_or_split(process, *file, requests, fit, armed);
		}
		semaphores_.raise(process, ALL_ADDRESSES);
		return armed;
	}

	// An instruction that the kernel refuses fails its whole batch, which is then halved.
	void plant_or_split(const Process &process, const ProbedFile &file,
			    const std::vector<SiteRequest> &requests, const Indexes &batch,
			    std::vector<Armed> &armed)
	{
		std::vector<std::unique_ptr<Uprobe>> sites;
		for (const size_t index : batch)
			sites.push_back(std::make_unique<Uprobe>(requests[index]));
		const Status planted = plant(process, file, sites);
		for (size_t at = 0; at < batch.size(); at++)
			armed[batch[at]] = planted ? Armed(std::move(sites[at])) : planted.error();
		if (planted || planted.error().code != EOPNOTSUPP || batch.size() == 1)
			return;

		sites.clear();
		const auto middle = batch.begin() + std::ptrdiff_t(batch.size() / 2);
		plant_or_split(process, file, requests, {batch.begin(), middle}, armed);
		plant_or_split(process, file, requests, {middle, batch.end()}, armed);
	}

	// All are planted, or none.
	Status plant(const Process &process, const ProbedFile &file,
		     const std::vector<std::unique_ptr<Uprobe>> &sites)
	{
		const Result<SitePrograms *> programs = runner_.programs();
		if (!programs)
			return fail("a uprobe needs BPF (%s)", programs.error().message.c_str());

		std::vector<Uprobes::Point> points;
		for (const auto &site : sites) {
			const SiteRequest &request = site->request;
			const uint64_t semaphore =
				request.semaphore
					? NEE_TRY(file.semaphore_offset(request.semaphore))
					: 0;
			site->row.emplace(NEE_TRY(runner_.take_row(request)));
			points.push_back(
				{file.offset_of(request.address), semaphore, site->row->number()});
			replaced_.note(process, file, request.address);
		}
		const Expression statements =
			NEE_TRY(runner_.statements_of(sites.front()->request));
		const auto batch =
			NEE_TRY(Uprobes::plant(process, file, points, statements, **programs));

		for (size_t at = 0; at < sites.size(); at++) {
			Uprobe &site = *sites[at];
			site.batch = batch;
			site.place = place_of(file.mapping(), site.request.address);
			if (file.looks_like_entry(site.request.address))
				entries_.insert(site.request.address);
			(arch::uprobes_emulate(file.bytes_at(site.request.address)) ? emulated_
										    : stepped_)
				.insert(site.request.address);
			if (site.request.semaphore)
				semaphores_.expect(process.pid(), site.request,
						   {site.place.first, points[at].semaphore}, batch);
		}
		return {};
	}

	ReplacedBytes &replaced_;
	Semaphores semaphores_;
	std::set<uint64_t> entries_;
	std::set<uint64_t> emulated_, stepped_; // every site so far, by how its instruction is run
};

class UprobeBackend final : public Backend {
public:
	Traits traits() const override
	{
		Traits traits{"uprobe"};
		traits.links_programs = true;
		return traits;
	}

	Status accepts(const Process &process, uint64_t address) const override
	{
		NEE_CHECK(check_plain_code(process, address));
		const Mapping &mapping = *process.mapping_at(address);
		if (!mapping.inode)
			return fail("a uprobe needs a file, and it is in anonymous memory");
		if (mapping.writable || is_shared_code(process, mapping))
			return fail("a uprobe cannot go in memory that is shared or writable");
		return {};
	}

	Result<std::unique_ptr<SiteSet>> create_set(const SetOptions &options) override
	{
		return std::unique_ptr<SiteSet>(new UprobeSet(options, replaced_));
	}

	size_t read(pid_t tid, uint64_t address, void *buffer, size_t size,
		    const Process::MemoryReader &below) override
	{
		size = below(tid, address, buffer, size);
		replaced_.restore(tid, address, static_cast<char *>(buffer), size);
		return size;
	}

	void exit(pid_t pid) override { replaced_.forget(pid); }

private:
	ReplacedBytes replaced_;
};

Diagnosis try_uprobe()
{
	const auto type = pmu_type("uprobe");
	if (!type)
		return kernel_lacks("uprobes", "CONFIG_UPROBE_EVENTS");
	// The kernel checks the caller before it looks for the path, which is left out.
	if (!open_perf_event(user_event(*type, 0), 0) && is_denial(errno))
		return {"they need privileges, even for your own process", "run as root"};
	return {};
}

} // namespace

Result<std::unique_ptr<Backend>> open_uprobe()
{
	return std::unique_ptr<Backend>(new UprobeBackend);
}

Ability diagnose_uprobe()
{
	return {"uprobes", "probe files without LWFP", try_uprobe()};
}

} // namespace nee
