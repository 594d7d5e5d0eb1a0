// SPDX-License-Identifier: GPL-2.0
#include "nee/backend/site_runner.hpp"

#include <algorithm>
#include <cerrno>
#include <cinttypes>

#include "nee/base/text.hpp"
#include "nee/expr/statements.hpp"

namespace nee {

std::string_view bytes_of(const Expression &statements)
{
	return {reinterpret_cast<const char *>(statements.data()),
		statements.size() * sizeof(statements.front())};
}

SiteRunner::Row::~Row()
{
	if (runner_ && !runner_->disowned_)
		runner_->table()->rows[number_].address = 0;
}

void SiteRunner::Row::set_cookie(uint64_t cookie)
{
	runner_->table()->rows[number_].cookie = cookie;
}

SiteRunner::SiteRunner(const SetOptions &options) : event_(options.name), filter_(options.filter)
{
	for (const HitProgram &program : options.programs)
		linked_.push_back({program.code, uint32_t(program.cookie)});
	if (!filter_.empty())
		filter_.push_back({LWFP_OP_REQUIRE, 0, 0});
}

// Null until the programs have been needed, and if they cannot be had.
volatile SiteTable *SiteRunner::table() const
{
	return programs_ && *programs_ ? &(**programs_)->table() : nullptr;
}

Result<SitePrograms *> SiteRunner::programs()
{
	if (!programs_) {
		programs_ = SitePrograms::create(event_, linked_);
		if (const Status connected = connect(); !connected)
			programs_ = connected.error();
	}
	if (!*programs_)
		return programs_->error();
	return (**programs_).get();
}

Status SiteRunner::sample_into(std::shared_ptr<SampleOutlet> outlet)
{
	outlet_ = std::move(outlet);
	return connect();
}

Status SiteRunner::connect()
{
	if (!outlet_ || !table())
		return {};
	perf_event_attr attr = outlet_->sampling({});
	attr.type = PERF_TYPE_SOFTWARE;
	attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	// These are for whole CPUs, but only our programs write to them.
	for (const int cpu : outlet_->cpus()) {
		const Fd &output = outputs_.emplace_back(open_perf_event(attr, -1, cpu));
		if (!output)
			return fail_errno("cannot take samples from BPF");
		NEE_CHECK(outlet_->connect(output, cpu));
		NEE_CHECK((**programs_)->send_samples(cpu, output));
	}
	table()->period = outlet_->period();
	return {};
}

Result<Expression> SiteRunner::statements_of(const SiteRequest &request)
{
	Expression statements = filter_;
	statements.insert(statements.end(), request.statements.begin(), request.statements.end());
	if (reads_unsaved_registers(conditions_of(statements)))
		return fail("only LWFP can filter on a vector register or a thread-local variable");
	unsaved_registers_ |= reads_unsaved_registers(statements);
	return statements;
}

// Rows are taken in turn, because a uprobe that is slow to close still looks at its own.
Result<SiteRunner::Row> SiteRunner::take_row(const SiteRequest &request)
{
	volatile SiteTable &shared = NEE_TRY(programs())->table();
	for (uint32_t tried = 0; tried < SiteTable::ROWS; tried++) {
		const uint32_t row = next_row_++ % SiteTable::ROWS;
		if (shared.rows[row].address)
			continue;
		shared.rows[row].cookie = request.cookie;
		shared.rows[row].address = request.address;
		return Row(*this, row);
	}
	return Error{format("an event can have only %u uprobes", SiteTable::ROWS), ENOSPC};
}

uint64_t SiteRunner::hits() const
{
	return table() ? table()->hits : 0;
}

uint64_t SiteRunner::lost_samples() const
{
	Reading total;
	total.add(outputs_);
	return total.lost;
}

void SiteRunner::add_to(SetReport &report) const
{
	constexpr const char *UNKNOWN =
		"values in vector registers and thread-local variables are unknown without LWFP";
	if (unsaved_registers_ &&
	    !std::count(report.warnings.begin(), report.warnings.end(), UNKNOWN))
		report.warnings.emplace_back(UNKNOWN);
	if (!table())
		return;
	report.unreadable += table()->unreadable;
	report.dropped += table()->dropped;
	if (const uint64_t crowded = table()->crowded)
		report.inexact.push_back(format(
			"%" PRIu64 " hits were missed, as too many were in progress on one CPU",
			crowded));
}

} // namespace nee
