/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BACKEND_ROUTER_HPP
#define PERF_NEE_BACKEND_ROUTER_HPP

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "nee/backend/backend.hpp"
#include "nee/backend/stock_sites.hpp"
#include "nee/probe/target.hpp"

namespace nee {

// Gives each site to the best back end that can take it: LWFP, a uprobe, a debug register.
class SiteRouter final : public Backend {
public:
	// Fails only if LWFP is asked for, and cannot be had.
	static Result<std::unique_ptr<SiteRouter>> open(BackendChoice choice);

	// Fails, saying why, if it is not in use.
	Status has_lwfp() const;

	// For a probe that runs the user's BPF, which no other back end would.
	Backend &lwfp_if_any() { return lwfp_ ? **lwfp_ : *this; }

	// The sets must not outlive this.
	Result<std::unique_ptr<ProbeSet>> create_set(const Expression &filter,
						     bool inherit) override;
	// Without LWFP, `tid` must be a child of the tool that is about to exec.
	Result<std::unique_ptr<Watch>> watch(pid_t tid, bool inherit, unsigned hold_ms) override;
	size_t read(pid_t tid, uint64_t address, void *buffer, size_t size) override;
	Result<EnclaveTable> enclaves(pid_t tid) override;
	// Needs LWFP.
	perf_event_attr source_event(lwfp_source source) const override;

	// What LWFP does by itself for its own sites.
	void follow(const Process &process);
	void fork(pid_t parent, const Process &child);
	void forget(pid_t pid);
	void disown();
	// Whether the process has sites that a child would not inherit.
	bool has_stock_sites_in(pid_t pid) const;

private:
	SiteRouter(BackendChoice choice, Result<std::unique_ptr<Backend>> lwfp)
		: choice_(choice), lwfp_(std::move(lwfp))
	{
	}

	BackendChoice choice_;
	Result<std::unique_ptr<Backend>> lwfp_;
	ReplacedBytes replaced_;
	std::vector<std::shared_ptr<StockSites>> sets_;
};

} // namespace nee

#endif
