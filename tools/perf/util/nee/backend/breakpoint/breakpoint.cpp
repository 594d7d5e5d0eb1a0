// SPDX-License-Identifier: GPL-2.0
/*
 * Probes through the CPU's debug registers, as perf's breakpoint events. They change no code,
 * so they reach shared and generated code on any kernel, but a thread has only four. A site
 * takes one in every thread of its process, future threads included.
 *
 * A site without statements needs no privilege: its events count or sample by themselves.
 * Statements run in BPF, or for a user without BPF, in the tool on a sample's registers.
 */
#include "nee/backend/breakpoint/breakpoint.hpp"

#include <algorithm>
#include <cerrno>
#include <functional>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>

#include "nee/arch/x86_64/decoder.hpp"
#include "nee/arch/x86_64/idle_functions.hpp"
#include "nee/arch/x86_64/sampled_thread.hpp"
#include "nee/backend/hit_cost.hpp"
#include "nee/backend/managed_set.hpp"
#include "nee/base/text.hpp"
#include "nee/expr/statements.hpp"
#include "nee/target/threads.hpp"

namespace nee {
namespace {

constexpr int ANY_CPU = -1;

Error refused()
{
	const int code = errno;
	switch (code) {
	case ENOSPC:
		return {"a thread has only four debug registers, and none is free", code};
	case EACCES:
	case EPERM:
		return {"permission to use debug registers was denied (see kernel.perf_event_paranoid)",
			code};
	case ENOENT:
		return {"this kernel has no breakpoint events", code};
	default:
		return fail_errno("the kernel refused a debug register");
	}
}

perf_event_attr breakpoint_at(uint64_t address)
{
	perf_event_attr attr = user_event(PERF_TYPE_BREAKPOINT, 0);
	attr.bp_type = HW_BREAKPOINT_X;
	attr.bp_addr = address;
	attr.bp_len = sizeof(long);
	return attr;
}

// The CPU runs the code in a debug register's cache line several times more slowly, which shows
// in a duration if a loop passes through it. A loop is a backward branch that crosses no return.
bool is_beside_loop(const Process &process, const SiteRequest &site)
{
	constexpr uint64_t LINE_BYTES = 64, LONGEST_LOOP = 1024, LONGEST_WALK = 64 << 10;
	const uint64_t start = site.call.function, line = site.address & -LINE_BYTES;
	if (site.address - start > LONGEST_WALK)
		return false;
	const std::string code = process.read({start, line + LINE_BYTES + LONGEST_LOOP});
	Decoder decoder{};
	uint64_t past_return = start;
	for (uint64_t at = start; past_return < line + LINE_BYTES;) {
		const auto step = decoder.decode(std::string_view(code).substr(at - start), at);
		if (!step)
			return false;
		const bool branches =
			step->kind == Step::Kind::Branch || step->kind == Step::Kind::Jump;
		const Range loop{step->first.value, at = step->end()};
		if (branches && step->is_direct() && loop.start >= past_return && loop.start < at &&
		    loop.overlaps({line, line + LINE_BYTES}))
			return true;
		if (step->kind == Step::Kind::Return)
			past_return = at;
	}
	return false;
}

using Preparation = std::function<Status(const Fd &event, int cpu)>;

Result<std::vector<Fd>> open_on_threads(pid_t pid, perf_event_attr attr,
					const std::vector<int> &cpus, const Preparation &prepare)
{
	attr.disabled = 0;
	// A child gets events of its own, since its code goes its own way.
	attr.inherit = attr.inherit_thread = attr.remove_on_exec = 1;

	std::vector<Fd> events;
	const auto open_all = [&](const std::vector<pid_t> &threads) -> Status {
		events.clear();
		for (const pid_t thread : threads) {
			for (const int cpu : cpus) {
				Fd event = open_perf_event(attr, thread, cpu);
				if (!event && errno == ESRCH)
					break;
				if (!event)
					return refused();
				NEE_CHECK(prepare(event, cpu));
				events.push_back(std::move(event));
			}
		}
		return {};
	};
	NEE_CHECK(attach_to_threads(only_process(pid), open_all));
	return events;
}

class BreakpointSet final : public ManagedSet {
public:
	using ManagedSet::ManagedSet;
	// The sites add to closed_ as they go.
	~BreakpointSet() override { processes_.clear(); }

	bool patches_code(pid_t) const override { return false; }
	Result<uint64_t> hits() const override { return runner_.hits() + own_totals().value; }
	uint64_t lost_samples() const override
	{
		return runner_.lost_samples() + own_totals().lost;
	}

	std::optional<HitCost> hit_cost(uint64_t address) override
	{
		const auto site = slows_loop_.find(address);
		if (address && site == slows_loop_.end())
			return std::nullopt;
		static const HitCost cost = [] {
			BreakpointSet own(SetOptions{});
			return measure_hit_cost(own, arch::idle_emulated);
		}();
		return HitCost{cost.before_ns, cost.after_ns, address && site->second};
	}

	Status sample_hits(const std::shared_ptr<SampleOutlet> &outlet,
			   EventOpener *opener) override
	{
		outlet_ = outlet;
		evaluates_hits_ = opener;
		NEE_CHECK(runner_.sample_into(outlet));
		for (auto &[pid, sites] : processes_) {
			for (auto &[address, site] : sites.by_address) {
				if (!site->row)
					NEE_CHECK(
						open_events(pid, static_cast<Breakpoint &>(*site)));
			}
		}
		return {};
	}

	std::string_view hit_in(const RawSample &sample) override
	{
		const auto site = without_bpf_.find({sample.pid, sample.ip});
		if (site == without_bpf_.end())
			return sample.raw;
		hit_ = evaluate_hit(site->second.statements, site->second.cookie, sample.after_raw);
		return hit_;
	}

	void add_to(SetReport &report) const override
	{
		ManagedSet::add_to(report);
		const auto lacks_values = [&](const auto &site) {
			const Expression &statements = site.second.statements;
			return evaluates_hits_ ? reads_memory(statements)
					       : values_emitted(statements) > 0;
		};
		if (std::any_of(without_bpf_.begin(), without_bpf_.end(), lacks_values))
			report.warnings.push_back(
				format("%s needs BPF (%s)",
				       evaluates_hits_ ? "to read more than the top of the stack"
						       : "to record its arguments",
				       why_no_bpf_.c_str()));
	}

private:
	struct Breakpoint final : Site {
		Breakpoint(const SiteRequest &wanted, Reading &totals)
			: Site(wanted), closed(totals)
		{
		}
		~Breakpoint() override { close(); }
		void disown() override { events.clear(); }
		void close()
		{
			if (!row)
				closed.add(events);
			events.clear();
		}

		Reading &closed;
		std::vector<Fd> events;
	};

	std::vector<Armed> arm(const Process &process,
			       const std::vector<SiteRequest> &requests) override
	{
		std::vector<Armed> armed;
		for (const SiteRequest &request : requests) {
			auto site = std::make_unique<Breakpoint>(request, closed_);
			const Status opened =
				request.semaphore
					? fail("a debug register cannot raise its semaphore")
					: open_events(process.pid(), *site);
			if (opened)
				slows_loop_[request.address] = is_beside_loop(process, request);
			armed.push_back(opened ? Armed(std::move(site)) : opened.error());
		}
		return armed;
	}

	Status open_events(pid_t pid, Breakpoint &site)
	{
		site.close();
		const Expression statements = NEE_TRY(runner_.statements_of(site.request));
		if (runner_.links_programs())
			NEE_CHECK(runner_.programs());
		if ((!statements.empty() || runner_.links_programs()) && runner_.programs())
			return open_with_bpf(pid, site, statements);
		if (!statements.empty()) {
			why_no_bpf_ = runner_.programs().error().message;
			if (has_conditions(statements))
				return fail("its filter needs BPF (%s)", why_no_bpf_.c_str());
			NEE_CHECK(check_statements(statements));
			without_bpf_[{pid, site.request.address}] = site.request;
		}

		perf_event_attr attr = breakpoint_at(site.request.address);
		if (outlet_)
			attr = outlet_->sampling(attr);
		if (!statements.empty() && evaluates_hits_)
			sample_thread_state(attr);
		site.events = NEE_TRY(open_on_threads(
			pid, attr, outlet_ ? outlet_->cpus() : std::vector{ANY_CPU},
			[&](const Fd &event, int cpu) {
				return outlet_ ? outlet_->connect(event, cpu) : Status();
			}));
		return {};
	}

	Status open_with_bpf(pid_t pid, Breakpoint &site, const Expression &statements)
	{
		site.row.emplace(NEE_TRY(runner_.take_row(site.request)));
		const Fd program = NEE_TRY((*runner_.programs())
						   ->load({{BPF_PROG_TYPE_PERF_EVENT},
							   statements,
							   site.row->number()}));
		perf_event_attr attr = breakpoint_at(site.request.address);
		attr.sample_period = 1;
		const auto attach = [&](const Fd &event, int) -> Status {
			if (ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program.get()))
				return fail_errno("cannot attach BPF to a debug register");
			return {};
		};
		site.events = NEE_TRY(open_on_threads(pid, attr, {ANY_CPU}, attach));
		return {};
	}

	// Of the sites that run no BPF.
	Reading own_totals() const
	{
		Reading total = closed_;
		for (const auto &[pid, sites] : processes_) {
			for (const auto &[address, site] : sites.by_address) {
				if (!site->row)
					total.add(static_cast<Breakpoint &>(*site).events);
			}
		}
		return total;
	}

	std::shared_ptr<SampleOutlet> outlet_;
	Reading closed_;
	std::map<uint64_t, bool> slows_loop_; // for every site so far
	bool evaluates_hits_ = false;	      // the samples come to hit_in(), and not to a file
	std::string why_no_bpf_;
	// These outlast their sites, whose samples may still be in a ring.
	std::map<std::pair<pid_t, uint64_t>, SiteRequest> without_bpf_;
	std::string hit_;
};

class BreakpointBackend final : public Backend {
public:
	Traits traits() const override
	{
		Traits traits{"debug register"};
		traits.patches = false;
		traits.links_programs = true;
		return traits;
	}

	Status accepts(const Process &process, uint64_t address) const override
	{
		return check_plain_code(process, address);
	}

	Result<std::unique_ptr<SiteSet>> create_set(const SetOptions &options) override
	{
		return std::unique_ptr<SiteSet>(new BreakpointSet(options));
	}
};

} // namespace

Result<std::unique_ptr<Backend>> open_breakpoint()
{
	return std::unique_ptr<Backend>(new BreakpointBackend);
}

Ability diagnose_breakpoint()
{
	return {"breakpoints", "probe four other sites without LWFP",
		try_event(breakpoint_at(reinterpret_cast<uintptr_t>(&refused)), OWN_EVENTS_LEVEL,
			  {"none is free", "end the debugger or tracer that holds them"})};
}

} // namespace nee
