/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_LAUNCH_SETTINGS_HPP
#define PERF_NEE_ENV_RUNTIMES_LAUNCH_SETTINGS_HPP

#include <initializer_list>
#include <string>
#include <vector>

#include "nee/env/process_code.hpp"

namespace nee {

// A process's command line and environment. Get it with ProcessCode::cached().
class LaunchSettings {
public:
	using Words = std::vector<std::string_view>;

	explicit LaunchSettings(const ProcessCode &code);

	// Empty if it is not set.
	std::string_view variable(std::string_view name) const;
	// The arguments, and the words in the variables from which a runtime takes more.
	Words options(std::initializer_list<std::string_view> variables = {}) const;
	bool has_option(std::string_view option,
			std::initializer_list<std::string_view> variables = {}) const;

private:
	std::string arguments_, environment_; // each string ends in a NUL
};

} // namespace nee

#endif
