// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/stock_sites.hpp"

#include <algorithm>
#include <cerrno>
#include <cinttypes>

#include "nee/backend/breakpoint/debug_registers.hpp"
#include "nee/base/text.hpp"
#include "nee/expr/interpreter.hpp"
#include "nee/expr/statements.hpp"

namespace nee {
namespace {

std::string bytes_of(const Expression &program)
{
	return {reinterpret_cast<const char *>(program.data()),
		program.size() * sizeof(lwfp_filter_insn)};
}

std::pair<uint64_t, uint64_t> place_of(const Mapping &mapping, uint64_t address)
{
	return {mapping.inode, address - mapping.start + mapping.offset};
}

Status check_mapping(const Mapping *mapping)
{
	if (!mapping)
		return Error{"it is not mapped, or cannot be read", EFAULT};
	if (!mapping->executable)
		return Error{"it is not executable", ENOEXEC};
	if (is_enclave_device(mapping->path))
		return fail("only LWFP can probe inside an enclave");
	return {};
}

} // namespace

StockSites::StockSites(Means means, Expression filter, ReplacedBytes &replaced)
	: means_(means), filter_(std::move(filter)), replaced_(replaced)
{
	if (!filter_.empty())
		filter_.push_back({LWFP_OP_REQUIRE, 0, 0});
}

Result<SitePrograms *> StockSites::programs()
{
	if (!programs_) {
		programs_ = SitePrograms::create();
		if (const Status connected = connect_programs(); !connected)
			programs_ = connected.error();
	}
	if (!*programs_)
		return programs_->error();
	return (**programs_).get();
}

Status StockSites::connect_programs()
{
	if (!outlet_ || !programs_ || !*programs_)
		return {};
	SitePrograms &programs = ***programs_;
	perf_event_attr attr = outlet_->attr();
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	// Only our programs write to them, so they see nothing of other processes.
	for (const SampleOutlet::Ring &ring : outlet_->rings()) {
		const Fd &output = outputs_.emplace_back(open_perf_event(attr, -1, ring.cpu));
		if (!output)
			return fail_errno("cannot take samples from BPF");
		NEE_CHECK(outlet_->connect(output, ring));
		NEE_CHECK(programs.send_samples(ring.cpu, output));
	}
	programs.table().period = attr.sample_period;
	return {};
}

Status StockSites::sample_into(const perf_event_attr &model, std::vector<SampleOutlet::Ring> rings,
			       bool completes)
{
	reader_completes_ = completes;
	outlet_.emplace(model, std::move(rings));
	NEE_CHECK(connect_programs());
	for (auto &[pid, sites] : processes_) {
		for (auto &[address, site] : sites.by_address) {
			if (site.row)
				continue;
			release(site);
			NEE_CHECK(open_breakpoints(pid, site));
		}
	}
	return {};
}

std::string_view StockSites::complete(pid_t pid, uint64_t ip, std::string_view raw,
				      std::string_view rest)
{
	const auto site = without_bpf_.find({pid, ip});
	if (site == without_bpf_.end())
		return raw;
	completed_ = evaluate_hit(site->second.program, site->second.cookie, rest);
	return completed_;
}

Result<Expression> StockSites::statements_of(const SiteRequest &request)
{
	Expression statements = filter_;
	statements.insert(statements.end(), request.program.begin(), request.program.end());
	if (reads_unsaved_registers(conditions_of(statements)))
		return fail("only LWFP can filter on a vector register or a thread-local variable");
	unsaved_registers_ |= reads_unsaved_registers(statements);
	return statements;
}

// Rows are taken in turn, because a uprobe that is slow to close still looks at its own.
Result<uint32_t> StockSites::take_row(const SiteRequest &request)
{
	volatile SiteTable &table = NEE_TRY(programs())->table();
	for (uint32_t tried = 0; tried < SiteTable::ROWS; tried++) {
		const uint32_t row = next_row_++ % SiteTable::ROWS;
		if (table.rows[row].address)
			continue;
		table.rows[row].cookie = request.cookie;
		table.rows[row].address = request.address;
		return row;
	}
	return Error{format("an event can have only %u uprobes", SiteTable::ROWS), ENOSPC};
}

std::vector<Status> StockSites::add(const Process &process,
				    const std::vector<SiteRequest> &requests)
{
	ProcessSites &sites = processes_[process.pid()];
	std::vector<Status> outcomes(requests.size());
	std::map<std::pair<uint64_t, std::string>, Indexes> groups; // by mapping and program

	for (size_t index = 0; index < requests.size(); index++) {
		const SiteRequest &request = requests[index];
		const Mapping *mapping = process.mapping_at(request.address);
		outcomes[index] = check_mapping(mapping);
		if (outcomes[index] && !keep(sites, request, *mapping))
			groups[{mapping->start, bytes_of(request.program)}].push_back(index);
	}
	for (const auto &[key, alike] : groups) {
		if (means_.uprobes)
			add_uprobes(process, requests, alike, outcomes);
		for (const size_t index : alike) {
			const SiteRequest &request = requests[index];
			Status &outcome = outcomes[index];
			if (means_.debug_registers && !sites.by_address.count(request.address))
				outcome = add_register(process.pid(), request, outcome);
			if (!outcome && outcome.error().code == ENOSPC && !shortage_)
				shortage_ = outcome.error();
		}
	}
	return outcomes;
}

// Whether a site is there that serves the request. One that does not is dropped.
bool StockSites::keep(ProcessSites &sites, const SiteRequest &request, const Mapping &mapping)
{
	const auto found = sites.by_address.find(request.address);
	if (found == sites.by_address.end())
		return false;
	Site &site = found->second;
	if (bytes_of(site.request.program) != bytes_of(request.program) ||
	    (site.uprobes && site.place != place_of(mapping, request.address))) {
		drop(sites, request.address);
		return false;
	}
	site.request.cookie = request.cookie;
	if (site.row)
		(**programs_)->table().rows[*site.row].cookie = request.cookie;
	return true;
}

void StockSites::add_uprobes(const Process &process, const std::vector<SiteRequest> &requests,
			     const Indexes &alike, std::vector<Status> &outcomes)
{
	const Result<ProbedFile> file =
		ProbedFile::open(process, *process.mapping_at(requests[alike.front()].address));
	Indexes fit;
	for (const size_t index : alike) {
		outcomes[index] = file ? file->check_unchanged(process, requests[index].address)
				       : file.error();
		if (outcomes[index])
			fit.push_back(index);
	}

	// An instruction that the kernel refuses fails its whole batch, which is then halved.
	for (std::vector<Indexes> batches = {fit}; !fit.empty() && !batches.empty();) {
		const Indexes batch = std::move(batches.back());
		batches.pop_back();
		std::vector<SiteRequest> together;
		for (const size_t index : batch)
			together.push_back(requests[index]);

		const Status planted = plant(process, *file, together);
		if (!planted && planted.error().code == EOPNOTSUPP && batch.size() > 1) {
			const auto middle = batch.begin() + std::ptrdiff_t(batch.size() / 2);
			batches.emplace_back(batch.begin(), middle);
			batches.emplace_back(middle, batch.end());
		}
		for (const size_t index : batch)
			outcomes[index] = planted;
	}
}

Status StockSites::plant(const Process &process, const ProbedFile &file,
			 const std::vector<SiteRequest> &alike)
{
	const Result<SitePrograms *> loader = programs();
	if (!loader)
		return fail("a uprobe needs BPF (%s)", loader.error().message.c_str());

	std::vector<Uprobes::Point> points;
	const auto uprobes = [&]() -> Result<std::shared_ptr<Uprobes>> {
		for (const SiteRequest &request : alike) {
			const uint64_t semaphore =
				request.semaphore
					? NEE_TRY(file.semaphore_offset(request.semaphore))
					: 0;
			const uint32_t row = NEE_TRY(take_row(request));
			points.push_back({file.offset_of(request.address), semaphore, row});
			replaced_.note(process, file, request.address);
		}
		const Expression statements = NEE_TRY(statements_of(alike.front()));
		return Uprobes::plant(process, file, points, statements, **loader);
	}();
	if (!uprobes) {
		for (const Uprobes::Point &point : points)
			(*loader)->table().rows[point.row].address = 0;
		return uprobes.error();
	}

	for (size_t index = 0; index < alike.size(); index++) {
		const uint64_t address = alike[index].address;
		if (file.looks_like_entry(address))
			entry_uprobes_.insert(address);
		processes_[process.pid()].by_address[address] = {alike[index],
								 points[index].row,
								 *uprobes,
								 place_of(file.mapping(), address),
								 {}};
	}
	uprobes_armed_ += alike.size();
	return {};
}

Status StockSites::add_register(pid_t pid, const SiteRequest &request, const Status &as_uprobe)
{
	Site site{request, std::nullopt, nullptr, {}, {}};
	const Status opened = request.semaphore
				      ? fail("a debug register cannot raise its semaphore")
				      : open_breakpoints(pid, site);
	if (!opened) {
		release(site);
		const std::string first = as_uprobe ? "" : as_uprobe.error().message + "; ";
		return Error{first + opened.error().message, opened.error().code};
	}
	processes_[pid].by_address[request.address] = std::move(site);
	registers_armed_++;
	return {};
}

// Without BPF a debug register needs no privilege, so it has BPF only where it must.
Status StockSites::open_breakpoints(pid_t pid, Site &site)
{
	const uint64_t address = site.request.address;
	const Expression statements = NEE_TRY(statements_of(site.request));
	if (!statements.empty() && programs()) {
		site.row = NEE_TRY(take_row(site.request));
		const Fd program = NEE_TRY(
			(**programs_)->load({{BPF_PROG_TYPE_PERF_EVENT}, statements, site.row}));
		site.breakpoints = NEE_TRY(run_at(pid, address, program));
		return {};
	}
	if (has_conditions(statements))
		return fail("its filter needs BPF (%s)", programs().error().message.c_str());
	NEE_CHECK(check_statements(statements));
	if (!statements.empty())
		without_bpf_[{pid, address}] = site.request;
	if (!statements.empty() && reader_completes_)
		sample_thread_state(outlet_->attr());
	site.breakpoints =
		NEE_TRY(outlet_ ? sample_at(pid, address, *outlet_) : count_at(pid, address));
	return {};
}

void StockSites::release(Site &site)
{
	if (site.row)
		(**programs_)->table().rows[*site.row].address = 0;
	else
		closed_.add(site.breakpoints);
	site.breakpoints.clear();
}

void StockSites::drop(ProcessSites &sites, uint64_t address)
{
	if (auto site = sites.by_address.extract(address))
		release(site.mapped());
}

void StockSites::remove(pid_t tid, const std::vector<uint64_t> &addresses)
{
	if (processes_.empty())
		return;
	const auto process = processes_.find(processes_.count(tid) ? tid : process_of(tid));
	for (size_t index = 0; process != processes_.end() && index < addresses.size(); index++)
		drop(process->second, addresses[index]);
}

void StockSites::fork(pid_t parent, const Process &child)
{
	if (!has_sites_in(parent))
		return;
	std::vector<SiteRequest> requests;
	for (const auto &[address, site] : processes_[parent].by_address) {
		if (check_mapping(child.mapping_at(address)))
			requests.push_back(site.request);
	}
	for (const Status &outcome : add(child, requests))
		failed_ += !outcome;
}

void StockSites::follow(const Process &process)
{
	const auto found = processes_.find(process.pid());
	if (found == processes_.end() || process.gone())
		return;
	ProcessSites &sites = found->second;
	const bool remapped = std::exchange(sites.mappings_version, process.mappings_version()) !=
			      process.mappings_version();
	if (!remapped && process.live_thread() == process.pid())
		return;

	std::vector<uint64_t> ended;
	std::vector<SiteRequest> orphans;
	for (const auto &[address, site] : sites.by_address) {
		if (!process.mapping_at(address)) {
			ended.push_back(address);
		} else if (site.uprobes && !site.uprobes->serve(process)) {
			ended.push_back(address);
			orphans.push_back(site.request);
		}
	}
	remove(process.pid(), ended);
	thread_changed_ |= !orphans.empty();
	for (const Status &outcome : add(process, orphans))
		failed_ += !outcome;
}

void StockSites::forget(pid_t pid)
{
	if (auto process = processes_.extract(pid)) {
		for (auto &[address, site] : process.mapped().by_address)
			release(site);
	}
}

bool StockSites::has_sites_in(pid_t pid) const
{
	const auto process = processes_.find(pid);
	return process != processes_.end() && !process->second.by_address.empty();
}

void StockSites::disown()
{
	for (auto &[pid, sites] : processes_) {
		for (auto &[address, site] : sites.by_address) {
			if (site.uprobes)
				site.uprobes->disown();
		}
	}
	processes_.clear();
}

EventTotals StockSites::totals() const
{
	EventTotals totals = closed_;
	for (const auto &[pid, sites] : processes_) {
		for (const auto &[address, site] : sites.by_address) {
			if (!site.row)
				totals.add(site.breakpoints);
		}
	}
	totals.add(outputs_);
	if (programs_ && *programs_)
		totals.count += (**programs_)->table().hits;
	return totals;
}

SiteLosses StockSites::losses() const
{
	SiteLosses losses;
	losses.failed = failed_;
	if (programs_ && *programs_)
		losses.unreadable = (**programs_)->table().unreadable;
	return losses;
}

std::vector<std::string> StockSites::warnings() const
{
	std::vector<std::string> lines;
	if (unsaved_registers_)
		lines.emplace_back(
			"values in vector registers and thread-local variables are unknown without LWFP");
	if (std::any_of(without_bpf_.begin(), without_bpf_.end(), [&](const auto &site) {
		    const Expression &program = site.second.program;
		    return reader_completes_ ? reads_memory(program) : values_emitted(program) > 0;
	    }))
		lines.push_back(format("%s BPF (%s)",
				       reader_completes_
					       ? "to read more than the top of the stack needs"
					       : "to record its arguments needs",
				       programs_->error().message.c_str()));
	if (thread_changed_)
		lines.emplace_back(
			"its uprobes were planted again when a thread exited; calls may have been missed");
	if (const uint64_t crowded = programs_ && *programs_ ? (**programs_)->table().crowded : 0)
		lines.push_back(format("%" PRIu64
				       " hits were missed, as too many were in progress on one CPU",
				       crowded));
	return lines;
}

} // namespace nee
