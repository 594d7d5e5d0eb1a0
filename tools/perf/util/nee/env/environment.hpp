/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The code that a process holds is found by Environments, one for each way in which code
 * can get there: mapped files, images that a loader has copied, enclaves, and each source
 * of generated functions. Each reports CodeUnits as they come and go, and the rest of
 * the tool sees only those.
 */
#ifndef PERF_NEE_ENV_ENVIRONMENT_HPP
#define PERF_NEE_ENV_ENVIRONMENT_HPP

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "nee/env/hooks.hpp"
#include "nee/image/elf.hpp"
#include "nee/target/process.hpp"

namespace nee {

struct FunctionCopy;

// Where names come from.
struct CodeSource {
	// "file", "image", "enclave", "perf-map", "jitdump", "gdb-jit" or "hotspot"
	const char *kind;
	std::string path;
	std::shared_ptr<const ElfImage> elf;  // null if each unit is one function
	bool mapped_file;		      // the kernel's MMAP records name this file already
	bool comes_with_notice = mapped_file; // a watch holds the thread that brings it in
	bool tells_of_deaths = false;	      // its functions are removed before they are freed
};

// Code that comes and goes as one: a copy of an ELF file, or a generated
// function. For an image the range covers all its segments, and for a mapped
// file its executable mappings. A perf map's "function" may prove to be data.
struct CodeUnit : Range {
	std::shared_ptr<const CodeSource> source;
	uint64_t bias = 0; // ELF: the address in the process less the linked one

	// The rest is for a function.
	std::string name;
	uint64_t born = 0;		// when it was made (CLOCK_MONOTONIC), if its runtime says
	uint32_t entry = 0;		// where calls enter, from the start
	bool callable = true;		// or else it only names samples
	bool held = false;		// its runtime waits for us before it runs it
	bool interpreted_first = false; // calls may have been interpreted before it was made
	bool has_own_code = true; // or else it stands for a function's sites in an interpreter
	// Only for a recording, which adds it unless the source has. It may be missing.
	mutable std::shared_ptr<const FunctionCopy> copy = nullptr;

	// Moves one of the ELF's symbols to its address in the process. False if
	// it is code that this copy does not hold.
	bool place(Symbol &symbol) const;
};

using CodeRef = std::shared_ptr<const CodeUnit>;

struct CodeChange {
	bool added; // or else removed
	CodeRef unit;
};

// What a scan of a process found, in the order in which it happened.
struct Findings {
	std::vector<CodeChange> changes;
	// Parts of a mapped file's text that the program has swapped for a copy in other memory.
	// The file's own unit stays, and is the one that probes match.
	std::vector<CodeChange> copies;
	// The fresh memory has replaced a file's text, and does not hold that text (yet).
	bool fresh_is_unfilled = false;
	std::vector<std::string> warnings;
	// For an environment that is not scanned every time: its last scan, when none of
	// this was there yet (CLOCK_MONOTONIC).
	uint64_t unseen_since = UINT64_MAX;
};

// One kind of NEE in one program: what code it holds, and when that changes.
class Environment {
public:
	using Visitor = std::function<void(const CodeRef &)>;

	virtual ~Environment() = default;

	// Reports what changed since the last call. It is called a hundred times a
	// second, so it must be cheap when nothing did. `fresh` is memory that has
	// just become executable, which must be examined now; it is usually empty.
	virtual void refresh(Process &process, const Range &fresh, Findings &findings) = 0;
	virtual void for_each(const Visitor &visit) const = 0;
	// The same code, in a child that the process has just forked.
	virtual std::unique_ptr<Environment> fork(const Process &child) const = 0;

	// An ELF file has come or gone, which may be a runtime's.
	virtual void follow_image(Process &, const CodeChange &, Findings &) {}
	// A thread is held at a hook, which may be another environment's.
	virtual void follow_hook(Process &, const HookHit &, Findings &) {}
	// The next refresh must skip nothing: it is the last, or hooks were missed.
	virtual void expire() {}
	// Memory in which it overrides what a perf map or a jitdump lists.
	virtual Range territory() const { return {}; }
};

// Calls `visit` for each symbol in the unit, with its address in the process.
void for_each_symbol(const CodeUnit &unit, const std::function<void(const Symbol &)> &visit);
// Where an ELF's symbol is in the process.
std::optional<uint64_t> address_of(const CodeUnit &image, std::string_view name);

} // namespace nee

#endif
