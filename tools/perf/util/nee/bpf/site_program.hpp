/* SPDX-License-Identifier: GPL-2.0 */
/* What LWFP does at a hit, as BPF for a uprobe or a debug register. */
#ifndef PERF_NEE_BPF_SITE_PROGRAM_HPP
#define PERF_NEE_BPF_SITE_PROGRAM_HPP

#include <memory>
#include <optional>

#include "nee/bpf/assembler.hpp"
#include "nee/bpf/loaded_code.hpp"
#include "nee/bpf/probe_label.hpp"
#include "nee/expr/operand.hpp"

namespace nee {

// The state that a probe's programs share with the tool. The tool maps it into memory, because
// while a system call reads or writes a map, debug registers on that CPU skip their programs.
struct SiteTable {
	static constexpr uint32_t ROWS = 1 << 16;

	// A hit counts only at its row's address, so clearing that ends a site at once.
	struct Row {
		uint64_t address;
		uint64_t cookie;
	};

	uint64_t hits;
	uint64_t unreadable; // hits with a condition that could not be evaluated
	uint64_t crowded;    // hits that found no workspace free
	uint64_t dropped;    // hits for which a user's program returned zero
	uint64_t period;     // one hit in so many is sampled; none if zero
	Row rows[ROWS];
};

struct SiteProgram {
	ProgramKind kind;
	Expression statements;	     // as for LWFP_IOC_ADD_PROGRAM; or none
	std::optional<uint32_t> row; // in the SiteTable; if unset, the attach cookie gives it
	// A pager counts nothing. It may sleep, and faults in the pages that the statements read,
	// so that the real program, which runs next and may not sleep, finds them resident.
	bool pager = false;
};

// A user's program, which a site's program calls once the conditions hold.
struct LinkedProgram {
	std::shared_ptr<const LoadedCode> code;
	uint32_t cookie;
};

// The maps that the programs of one probe share.
class SitePrograms {
public:
	static Result<std::unique_ptr<SitePrograms>> create(const std::string &event = {},
							    std::vector<LinkedProgram> linked = {});
	SitePrograms(const SitePrograms &) = delete;
	SitePrograms &operator=(const SitePrograms &) = delete;
	~SitePrograms();

	volatile SiteTable &table() const { return *table_; }
	// If so, a site's program must be of the kind that the callees are: one for a perf event.
	bool makes_tail_calls() const;
	Result<Fd> load(const SiteProgram &program);
	// `event` is a PERF_COUNT_SW_BPF_OUTPUT on that CPU. Its raw data is a struct lwfp_hit.
	Status send_samples(int cpu, const Fd &event);

private:
	explicit SitePrograms(const std::string &event) : label_(event) {}

	ProbeLabel label_;
	std::vector<LinkedProgram> linked_;
	Fd table_map_, workspaces_, outputs_, marks_;
	SiteTable *table_ = nullptr;
};

} // namespace nee

#endif
