/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Runs a set's statements in BPF, for back ends whose kernel interface cannot. The programs
 * share one table with the tool: a row for each site, and the counts. Nothing is loaded until
 * a site needs it, so a user without BPF can still count through a debug register.
 */
#ifndef PERF_NEE_BACKEND_SITE_RUNNER_HPP
#define PERF_NEE_BACKEND_SITE_RUNNER_HPP

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/bpf/site_program.hpp"

namespace nee {

// For comparing statements, and for grouping sites by them.
std::string_view bytes_of(const Expression &statements);

class SiteRunner {
public:
	// A site's place in the table. The site stops counting once this is destroyed.
	class Row {
	public:
		Row(SiteRunner &runner, uint32_t number) : runner_(&runner), number_(number) {}
		Row(Row &&other) noexcept
			: runner_(std::exchange(other.runner_, nullptr)), number_(other.number_)
		{
		}
		~Row();

		uint32_t number() const { return number_; }
		void set_cookie(uint64_t cookie);

	private:
		SiteRunner *runner_;
		uint32_t number_;
	};

	explicit SiteRunner(const SetOptions &options);

	// Whether users' programs run at each site, so that even one without statements needs BPF.
	bool links_programs() const { return !linked_.empty(); }
	// Fails, saying why, if BPF cannot be used.
	Result<SitePrograms *> programs();
	// The set's filter, and then the site's own.
	Result<Expression> statements_of(const SiteRequest &request);
	Result<Row> take_row(const SiteRequest &request);

	Status sample_into(std::shared_ptr<SampleOutlet> outlet);
	uint64_t hits() const;
	uint64_t lost_samples() const;
	void add_to(SetReport &report) const;
	// From now on, a row that is destroyed stays in the table.
	void disown() { disowned_ = true; }

private:
	volatile SiteTable *table() const;
	Status connect();

	std::string event_;
	Expression filter_;
	std::vector<LinkedProgram> linked_;
	std::optional<Result<std::unique_ptr<SitePrograms>>> programs_;
	uint32_t next_row_ = 0;
	std::shared_ptr<SampleOutlet> outlet_;
	std::vector<Fd> outputs_; // the events through which the programs sample
	bool unsaved_registers_ = false;
	bool disowned_ = false;
};

} // namespace nee

#endif
