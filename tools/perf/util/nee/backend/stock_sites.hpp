/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_STOCK_SITES_HPP
#define PERF_NEE_BACKEND_STOCK_SITES_HPP

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/backend/sample_outlet.hpp"
#include "nee/backend/uprobe/uprobes.hpp"

namespace nee {

// The sites of one probe that are not LWFP's, in all processes. No one event
// counts them, so whoever opens their set's event must also come here.
class StockSites {
public:
	struct Means {
		bool uprobes;
		bool debug_registers;
	};

	StockSites(Means means, Expression filter, ReplacedBytes &replaced);

	// One that was armed already succeeds.
	std::vector<Status> add(const Process &process, const std::vector<SiteRequest> &requests);
	void remove(pid_t tid, const std::vector<uint64_t> &addresses);
	// Gives a child the sites that its parent has.
	void fork(pid_t parent, const Process &child);
	// Drops the sites whose code is unmapped. It is cheap when nothing has changed.
	void follow(const Process &process);
	void forget(pid_t pid);
	bool has_sites_in(pid_t pid) const;
	// For a child of the tool, whose descriptors would keep the sites armed.
	void disown();

	// From now on, hits are also sampled like those of the `model` event, into its rings.
	// A reader that `completes` passes each sample's raw data through complete().
	Status sample_into(const perf_event_attr &model, std::vector<SampleOutlet::Ring> rings,
			   bool completes);
	// Gives a sample its struct lwfp_hit, if BPF was not there to. `rest` is what
	// follows the raw data. The result lasts until the next call.
	std::string_view complete(pid_t pid, uint64_t ip, std::string_view raw,
				  std::string_view rest);
	bool has_bpf() { return bool(programs()); }
	// Whether a record with this id is one of ours.
	bool wrote(uint64_t id) const { return outlet_ && outlet_->has_connected(id); }
	EventTotals totals() const;

	uint64_t uprobes_armed() const { return uprobes_armed_; }
	uint64_t registers_armed() const { return registers_armed_; }
	// Where a kernel may put the return address in a callchain by itself.
	const std::set<uint64_t> &entry_uprobes() const { return entry_uprobes_; }
	// The first site for which no debug register was left.
	const std::optional<Error> &shortage() const { return shortage_; }
	SiteLosses losses() const;
	std::vector<std::string> warnings() const;

private:
	struct Site {
		SiteRequest request;
		std::optional<uint32_t> row; // in the table, if it runs BPF
		std::shared_ptr<Uprobes> uprobes;
		std::pair<uint64_t, uint64_t> place; // a uprobe's inode and offset
		std::vector<Fd> breakpoints;
	};
	struct ProcessSites {
		std::map<uint64_t, Site> by_address;
		uint64_t mappings_version = 0;
	};
	using Indexes = std::vector<size_t>;

	Result<SitePrograms *> programs();
	Status connect_programs();
	Result<Expression> statements_of(const SiteRequest &request);
	Result<uint32_t> take_row(const SiteRequest &request);
	bool keep(ProcessSites &sites, const SiteRequest &request, const Mapping &mapping);
	void add_uprobes(const Process &process, const std::vector<SiteRequest> &requests,
			 const Indexes &alike, std::vector<Status> &outcomes);
	Status plant(const Process &process, const ProbedFile &file,
		     const std::vector<SiteRequest> &alike);
	Status add_register(pid_t pid, const SiteRequest &request, const Status &as_uprobe);
	Status open_breakpoints(pid_t pid, Site &site);
	void release(Site &site);
	void drop(ProcessSites &sites, uint64_t address);

	Means means_;
	Expression filter_;
	ReplacedBytes &replaced_;
	std::optional<Result<std::unique_ptr<SitePrograms>>> programs_; // made when first needed
	uint32_t next_row_ = 0;
	std::optional<SampleOutlet> outlet_;
	std::vector<Fd> outputs_; // through which the programs sample
	std::map<pid_t, ProcessSites> processes_;
	bool reader_completes_ = false;
	// Their samples may be read after the sites have gone.
	std::map<std::pair<pid_t, uint64_t>, SiteRequest> without_bpf_;
	std::string completed_;
	std::set<uint64_t> entry_uprobes_;

	EventTotals closed_;
	uint64_t uprobes_armed_ = 0, registers_armed_ = 0, failed_ = 0;
	std::optional<Error> shortage_;
	bool unsaved_registers_ = false, thread_changed_ = false;
};

} // namespace nee

#endif
