/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What an entry into an enclave, or an exit from it, is to its runtime: an ecall, an ocall
 * or the return of one. Each runtime passes a number, which indexes a table of functions.
 */
#ifndef PERF_NEE_ENV_SGX_ENCLAVE_CALLS_HPP
#define PERF_NEE_ENV_SGX_ENCLAVE_CALLS_HPP

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/env/process_code.hpp"

namespace nee {

class CodeMap;

// What the host's registers hold as it enters an enclave, or has just left one.
struct Transition {
	enum class Kind {
		Entry,
		Exit,	  // to the instruction after the entry
		SideExit, // to another address, which the entry passed
	};

	Kind kind{};
	uint64_t code = 0;		  // the first argument
	std::optional<uint64_t> function; // what the second points to
	uint64_t extra = 0;		  // the third
	uint64_t tcs = 0;		  // at an entry
};

// An address to which an enclave is told to leave, other than the one after its entry.
struct SideExit {
	uint64_t address = 0;
	uint64_t after_entry = 0;
};

struct EnclaveCall {
	std::string name; // empty for a return
	bool returns = false;
};

// The tables of one process, which it keeps after the process has gone.
class EnclaveCalls {
public:
	// It is cheap unless an ELF file has come or gone.
	void update(const ProcessCode &code, const std::vector<SideExit> &side_exits);
	// For an exit, `ecall` is the entry that began the innermost ecall, if that was seen.
	EnclaveCall describe(const Transition &transition, const Transition *ecall) const;

private:
	using Table = std::vector<std::string>;
	using Tables = std::map<uint64_t, Table>;

	void read_tables(const CodeUnit &image);
	EnclaveCall for_sdk(const Transition &transition, const Transition *ecall) const;
	EnclaveCall for_open_enclave(const Transition &transition) const;
	EnclaveCall for_gramine(const Transition &transition) const;
	EnclaveCall ecall(uint64_t number, uint64_t tcs) const;
	EnclaveCall ocall(uint64_t number, uint64_t table) const;

	std::optional<EnclaveSdk> runtime_;
	std::vector<CodeRef> images_;
	std::vector<SideExit> side_exits_;
	Tables ecalls_; // by the start of their enclave's image
	Tables ocalls_; // by their own address
};

// The functions that an SDK generates, with the name of one on the other side of the enclave's
// boundary, only to call that.
class EnclaveProxies {
public:
	// The image must outlive it.
	explicit EnclaveProxies(const ElfImage &elf);
	~EnclaveProxies();

	// At the address that it was linked at.
	bool holds(const Symbol &function) const;

private:
	std::unique_ptr<CodeMap> map_; // null if the image has none
};

} // namespace nee

#endif
