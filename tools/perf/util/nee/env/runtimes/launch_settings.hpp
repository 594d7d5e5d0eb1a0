/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_LAUNCH_SETTINGS_HPP
#define PERF_NEE_ENV_RUNTIMES_LAUNCH_SETTINGS_HPP

#include <initializer_list>
#include <string>
#include <vector>

#include "nee/env/process_code.hpp"
#include "nee/target/restart.hpp"

namespace nee {

// A process's command line and environment. Get it with ProcessCode::cached().
class LaunchSettings {
public:
	using Words = std::vector<std::string_view>;
	using Variables = std::initializer_list<std::string_view>;

	explicit LaunchSettings(const Process &process) : invocation_(read_invocation(process)) {}
	explicit LaunchSettings(const ProcessCode &code) : LaunchSettings(code.process()) {}

	const Invocation &invocation() const { return invocation_; }
	const std::vector<std::string> &arguments() const { return invocation_.arguments; }
	// Empty if it is not set.
	std::string_view variable(std::string_view name) const;
	// The arguments, and the words in the variables from which a runtime takes more.
	Words options(Variables variables = {}) const;
	// Whether one of those is the option, alone or with =VALUE.
	bool has_option(std::string_view option, Variables = {}) const;

protected:
	Invocation invocation_;
};

} // namespace nee

#endif
