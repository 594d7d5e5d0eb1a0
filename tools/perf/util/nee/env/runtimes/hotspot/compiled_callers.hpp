/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_HOTSPOT_COMPILED_CALLERS_HPP
#define PERF_NEE_ENV_RUNTIMES_HOTSPOT_COMPILED_CALLERS_HPP

#include <map>
#include <set>

#include "nee/env/process_code.hpp"
#include "nee/env/runtimes/hotspot/java_methods.hpp"

namespace nee {

// Finds the compiled methods into which another may have been inlined, as they are when it is made.
// Scopes show an inlined method only if it has a call or a safepoint, so bytecode is searched too.
// Get it with ProcessCode::cached().
class CompiledCallers {
public:
	// A method's name and descriptor. Equal texts have one Symbol, so these are its addresses.
	using Selector = std::pair<uint64_t, uint64_t>;

	struct Callers {
		std::set<std::string> names; // as "org.demo.Shop.outer"
		bool certain =
			false; // their scopes show it; or else they only call a method so named
	};

	explicit CompiledCallers(const ProcessCode &code);

	Callers of(const Process &process, const JavaMethod &method) const;

private:
	std::shared_ptr<const CodeSource> source_;
	// Both lead to the callers' Methods.
	std::map<uint64_t, std::set<uint64_t>> by_scope_;
	std::map<Selector, std::set<uint64_t>> by_call_;
};

} // namespace nee

#endif
