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

namespace nee {

// The code of the recorded processes at the current point of a rewrite: what the
// kernel's records say is mapped, with the log's nested code laid over it.
//
// It also tracks what a reader of the copy will believe, and adds an MMAP2 record
// whenever an address is looked up for which that would be wrong. So the kernel's
// records stay as they are, yet none hides nested code from a sample, and code
// that no sample touches costs nothing. The same goes for a mapped file that the
// reader would not find at its path, such as a container's.
class RecordedCode {
public:
	RecordedCode(const CodeLog &log, nee_rewrite *rewrite, CodeStore &store);

	void on_mapping(const nee_mapping &mapping);
	void on_task(const nee_task &task);
	void advance_to(uint64_t time) { timeline_.advance_to(time); }

	// Both make sure that the reader names the address rightly in the current sample.
	void name(pid_t pid, uint64_t address) { nested_code_at(pid, address); }
	std::optional<CodePlace> locate(pid_t pid, uint64_t address);
	bool in_enclave(pid_t pid, uint64_t address);

private:
	struct File {
		std::string path;
		bool opened = false;
		std::shared_ptr<const ElfImage> elf;
		std::optional<bool> at_path = std::nullopt; // for us, and so for the reader
	};
	struct Mapped {
		File *file;	 // null for memory that no path leads to
		uint64_t origin; // the address of the file's first byte
		uint64_t time;
		bool executable;
		bool enclave;
		const CodeUnit *unit; // the file's, if the log has it
	};
	struct Process {
		AddressMap<Mapped> mapped;
		AddressMap<const CodeUnit *> announced;
		std::unordered_set<pid_t> threads;
	};

	const CodeUnit *unit_of(const nee_mapping &mapping) const;
	static bool is_at_path(File &file);
	File *file_named(const std::string &path);
	static CodePlace place_in_file(const Mapped &mapped, uint64_t address);
	const CodeUnit *nested_code_at(pid_t pid, uint64_t address);
	bool announce(pid_t pid, const CodeUnit &unit, uint64_t address);
	void add_mapping(pid_t pid, const Range &range, uint64_t offset, const StoredFile &file);

	nee_rewrite *rewrite_;
	CodeStore &store_;
	CodeTimeline timeline_;
	std::unordered_map<pid_t, Process> processes_;
	std::unordered_map<std::string, File> files_;
	std::map<std::pair<std::string, const ElfImage *>, File> logged_files_;
	// The log's mapped files, by pid and base name, in the order in which they were found.
	std::map<std::pair<pid_t, std::string_view>, std::vector<const CodeRecord *>> loads_;
};

} // namespace nee

#endif
