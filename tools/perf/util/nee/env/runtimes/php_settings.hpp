/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_PHP_SETTINGS_HPP
#define PERF_NEE_ENV_RUNTIMES_PHP_SETTINGS_HPP

#include <map>

#include "nee/env/runtimes/launch.hpp"

namespace nee {

// The directives that a PHP which is starting will read from its ini files and its -d options.
class PhpSettings {
public:
	explicit PhpSettings(const Launch &launch);

	// Whether it has a value other than off, 0 and the like.
	bool is_on(const std::string &name) const;
	bool on_command_line(const std::string &name) const { return options_.count(name); }
	// Whether an extension or a Zend extension with this in its name is loaded.
	bool loads(std::string_view extension) const;

private:
	using Values = std::map<std::string, std::string>;

	void define(std::string_view line, Values &values);
	bool read_ini(const Process &process, const std::string &path);
	void read_folder(const Process &process, const std::string &folder);

	Values files_, options_;
	std::string extensions_;
};

} // namespace nee

#endif
