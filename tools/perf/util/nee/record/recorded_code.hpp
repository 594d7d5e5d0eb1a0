/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_RECORD_RECORDED_CODE_HPP
#define PERF_NEE_RECORD_RECORDED_CODE_HPP

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "nee/base/address_map.hpp"
#include "nee/bridge/rewrite.h"
#include "nee/image/dwarf/unwind.hpp"
#include "nee/record/code_store.hpp"
#include "nee/record/code_timeline.hpp"
#include "nee/record/generated_rules.hpp"
#include "nee/record/recorded_files.hpp"

namespace nee {

class Runtime;

// The code of the recorded processes at the current point of a rewrite: what the
// kernel's records say is mapped, with the log's nested code laid over it.
//
// It also tracks what a reader of the copy will believe, and adds an MMAP2 record
// whenever an address is looked up for which that would be wrong. So the kernel's
// records stay as they are, yet none hides nested code from a sample, and code
// that no sample touches costs nothing. The same goes for a mapped file that the
// reader would not find at its path, such as a container's, or whose names it
// could not read.
class RecordedCode {
public:
	RecordedCode(const CodeLog &log, nee_rewrite *rewrite, CodeStore &store,
		     RecordedFiles &files);

	void on_mapping(const nee_mapping &mapping);
	void on_task(const nee_task &task);
	void advance_to(uint64_t time) { timeline_.advance_to(time); }

	// Both make sure that the reader names the address rightly in the current sample.
	// name() returns what to write in its place, which differs only for a probe's stub.
	uint64_t name(pid_t pid, uint64_t address);
	std::optional<CodePlace> locate(pid_t pid, uint64_t address);
	bool in_enclave(pid_t pid, uint64_t address);
	// An address that the reader names [truncated] in the current sample.
	uint64_t truncation_marker(pid_t pid);
	// Makes the reader find the file where the process has no memory. Do not name() any of it.
	void show(pid_t pid, const Range &range, uint64_t offset, const StoredFile &file);

private:
	using File = RecordedFiles::File;

	struct Mapped {
		File *file;	 // null for memory that no path leads to
		uint64_t origin; // the address of the file's first byte
		uint64_t time;
		bool executable;
		bool enclave;
		bool stubs; // of jump probes
	};
	struct Process {
		AddressMap<Mapped> mapped;
		AddressMap<const void *> announced; // a CodeUnit, a File or a StoredFile
		std::unordered_set<pid_t> threads;
		std::vector<File *> runtime_files = {};
	};

	static CodePlace place_in_file(const Mapped &mapped, uint64_t address);
	CodePlace place_in_generated(pid_t pid, const CodeUnit &function, uint64_t address);
	const CodeUnit *nested_code_at(pid_t pid, uint64_t address);
	std::string name_of_target(pid_t pid, const CodeUnit &function, uint64_t address);
	const CodeStore::Place &store_function(pid_t pid, const CodeUnit &unit);
	bool announce(pid_t pid, const CodeUnit &unit, uint64_t address);
	void name_file(pid_t pid, const AddressMap<Mapped>::Piece &mapped);
	void add_mapping(pid_t pid, const Range &range, uint64_t offset, const StoredFile &file);

	nee_rewrite *rewrite_;
	CodeStore &store_;
	RecordedFiles &files_;
	CodeTimeline timeline_;
	GeneratedRules rules_;
	// For runtimes that compile a function in pieces: those of each source and name.
	std::map<std::pair<const CodeSource *, std::string_view>, std::vector<const CodeUnit *>>
		pieces_;
	std::map<std::pair<const Runtime *, const File *>, uint64_t> interpreters_jumps_;
	std::unordered_map<pid_t, Process> processes_;
};

} // namespace nee

#endif
