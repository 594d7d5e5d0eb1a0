/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_BACKEND_HPP
#define PERF_NEE_BACKEND_BACKEND_HPP

#include <linux/perf_event.h>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nee/base/result.hpp"
#include "nee/env/hooks.hpp"
#include "nee/env/sgx/enclave.hpp"
#include "nee/expr/operand.hpp"
#include "nee/target/process.hpp"

namespace nee {

class StockSites;

// What became of sites after they were armed.
struct SiteLosses {
	uint64_t overwritten = 0;
	uint64_t failed = 0;
	uint64_t unreadable = 0; // hits whose filter needed memory that could not be read
};

struct SiteRequest {
	uint64_t address = 0;
	uint64_t cookie = 0;
	uint64_t semaphore = 0;
	Expression program = {}; // statements, as for LWFP_IOC_ADD_PROGRAM; or none
};

// The sites of one event, in all processes. They are removed with the set.
class ProbeSet {
public:
	virtual ~ProbeSet() = default;

	// Arms the sites in the process of thread `tid`. Returns the outcome for
	// each; one that was armed already succeeds.
	virtual Result<std::vector<Status>> add(pid_t tid,
						const std::vector<SiteRequest> &sites) = 0;
	virtual Result<std::vector<Status>> add_in(const Process &process,
						   const std::vector<SiteRequest> &sites)
	{
		return add(process.live_thread(), sites);
	}
	virtual void remove(pid_t tid, const std::vector<uint64_t> &addresses) = 0;
	// Retires the sites whose code has been replaced.
	virtual void verify(pid_t tid) = 0;
	virtual SiteLosses losses() const = 0;

	// The set's descriptor, as in lwfp/share=1,fd=N/. It is close-on-exec,
	// and negative without LWFP.
	virtual int fd() const = 0;
	// An event that counts the set's hits in the task that it is opened on.
	virtual perf_event_attr counting_event() const = 0;

	// The sites that neither of those covers; null if there can be none.
	virtual StockSites *stock() const { return nullptr; }
	// Fails if the kernel has had no room for a site.
	virtual Status check_room() const { return {}; }
	// Which back ends took its sites; empty if only LWFP did.
	virtual std::string describe() const { return {}; }
};

struct Notice {
	enum class Type {
		Lost,
		Exec,
		Map,
		Fork,
		Exit,
		Hook
	};

	Type type{};
	uint64_t id;
	pid_t pid;
	pid_t parent;  // Fork
	Range range{}; // Map
	HookHit hit;   // Hook
};

// Holds a thread wherever its process's code changes, and at its hooks, until it is released.
class Watch : public Hooks {
public:
	virtual int fd() const = 0;
	// Does not wait.
	virtual std::optional<Notice> next() = 0;
	virtual void release(const Notice &notice) = 0;

	// Whether it has given up, which its last notice said with Lost.
	virtual bool ended() const { return false; }
	// Whether Map still comes for the process. Where that is dear, it
	// comes for longer while code is awaited.
	virtual bool holds_maps(pid_t) const { return true; }
	virtual void await_code(bool) {}
};

// A way to arm sites.
class Backend {
public:
	virtual ~Backend() = default;

	// With `inherit`, a forked child keeps its parent's sites.
	virtual Result<std::unique_ptr<ProbeSet>> create_set(const Expression &filter,
							     bool inherit) = 0;
	virtual Result<std::unique_ptr<Watch>> watch(pid_t tid, bool inherit, unsigned hold_ms) = 0;
	// Reads memory as it would be without anyone's probes. Returns the bytes read.
	virtual size_t read(pid_t tid, uint64_t address, void *buffer, size_t size) = 0;
	virtual Result<EnclaveTable> enclaves(pid_t tid) = 0;
	// An event that has no sites, and counts in the task that it is opened on.
	virtual perf_event_attr source_event(lwfp_source source) const = 0;
};

// Fails, saying why, on a kernel without LWFP.
Result<std::unique_ptr<Backend>> open_lwfp_backend();

// Reads through the back end; without one, from /proc.
Process::MemoryReader reader_of(Backend *backend);
// Empty without a back end.
EnclaveLister lister_of(Backend *backend);

} // namespace nee

#endif
