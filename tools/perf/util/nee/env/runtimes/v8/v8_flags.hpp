/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_RUNTIMES_V8_V8_FLAGS_HPP
#define PERF_NEE_ENV_RUNTIMES_V8_V8_FLAGS_HPP

#include <map>
#include <string>

#include "nee/env/process_code.hpp"
#include "nee/env/runtimes/v8/v8_layout.hpp"

namespace nee {

// V8's boolean flags, read from its memory. The command line would not do: defaults
// differ by version, one flag implies others, and a program can overwrite its
// arguments or set flags itself. Get it with ProcessCode::cached().
class V8Flags {
public:
	explicit V8Flags(const ProcessCode &code) : V8Flags(code.process(), code.cached<V8Layout>())
	{
	}
	V8Flags(const Process &process, const V8Layout &layout);

	bool found() const { return !addresses_.empty(); }
	// The name is spelt with dashes.
	bool has(const std::string &name) const { return addresses_.count(name); }
	// False if this version has no such flag.
	bool is_on(const Process &process, const std::string &name) const;

private:
	void search(const Process &process, std::string_view data);

	std::map<std::string, uint64_t> addresses_;
};

} // namespace nee

#endif
