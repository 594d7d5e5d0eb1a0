/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_ENV_LOADED_IMAGES_HPP
#define PERF_NEE_ENV_LOADED_IMAGES_HPP

#include <memory>
#include <optional>
#include <string>

#include "nee/env/environment.hpp"
#include "nee/image/fingerprint.hpp"

namespace nee {

// --image FILE[@ADDR]. The address is where the page of the lowest segment went.
struct ImageSpec {
	std::string path;
	std::optional<uint64_t> address;
};

Result<ImageSpec> parse_image_spec(const std::string &text);

// An image to look for, and how the search has gone in all processes.
struct ImagePattern {
	std::shared_ptr<const CodeSource> source;
	std::optional<uint64_t> address;
	Fingerprint fingerprint{};
	bool found = false;
	std::optional<uint64_t> mismatch; // where the last near miss differed
	std::string obstacle;		  // where it could not be looked for, and why

	static Result<std::shared_ptr<ImagePattern>> load(const ImageSpec &spec);
	Error not_found() const;
};

// The copies of an ELF file that a loader placed in memory by itself.
std::unique_ptr<Environment> follow_loaded_image(std::shared_ptr<ImagePattern> pattern);

} // namespace nee

#endif
