// SPDX-License-Identifier: GPL-2.0
#include "nee/env/sgx/enclave_search.hpp"

#include <climits>
#include <set>
#include <unistd.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

constexpr uint64_t WORD_BYTES = 8;
// Code that is larger than this is searched only for an image that starts on a page.
constexpr uint64_t MAX_BYTES_READ_WHOLE = 1 << 20;
// With SGX2, a heap of a terabyte has pages only at one end or the other.
constexpr uint64_t MAX_ABSENT_PAGES = 1024;
constexpr size_t MAX_PATHS_TRIED = 256;
constexpr size_t MAX_IMAGES_TRIED = 16;

std::string proc_entry(const Process &process, const std::string &name)
{
	return format("/proc/%d/%s", process.live_thread(), name.c_str());
}

std::string read_link(const std::string &path)
{
	char target[PATH_MAX];

	return {target, size_t(std::max<ssize_t>(readlink(path.c_str(), target, PATH_MAX), 0))};
}

// Nothing if there is no page there.
std::optional<bool> has_anchor(const Process &process, const Fingerprint &fingerprint,
			       uint64_t bias)
{
	const std::string_view anchor = fingerprint.anchor();
	const uint64_t start = fingerprint.anchor_address() + bias;
	const uint64_t first_word = std::min(WORD_BYTES - start % WORD_BYTES, anchor.size());
	const std::string word = process.read({start, start + first_word});

	if (word.empty())
		return std::nullopt;
	return word == anchor.substr(0, first_word) &&
	       process.read({start, start + anchor.size()}) == anchor;
}

std::vector<std::string> paths_at_hand(const Process &process)
{
	std::vector<std::string> paths;
	const Result<std::string> arguments = read_file(proc_entry(process, "cmdline"));

	for (size_t at = 0; arguments && at < arguments->size(); at += paths.back().size() + 1)
		paths.emplace_back(arguments->c_str() + at);
	for (const Mapping &mapping : process.mappings()) {
		if (mapping.inode && !mapping.offset)
			paths.push_back(mapping.path);
	}
	for (const int fd : list_ids(proc_entry(process, "fd"))) {
		if (paths.size() < MAX_PATHS_TRIED)
			paths.push_back(read_link(proc_entry(process, format("fd/%d", fd))));
	}
	paths.resize(std::min(paths.size(), MAX_PATHS_TRIED));
	return paths;
}

} // namespace

bool is_loaded_at(const Process &process, ImagePattern &pattern, uint64_t bias,
		  std::vector<uint64_t> *breakpoints)
{
	const auto difference = pattern.fingerprint.first_difference(
		bias, [&](const Range &range) { return process.read(range); }, breakpoints);

	if (difference)
		pattern.mismatch = difference;
	return !difference;
}

void search_enclave(const Process &process, const Range &code, const ImagePattern &pattern,
		    const std::function<bool(uint64_t bias)> &accept)
{
	const Fingerprint &fingerprint = pattern.fingerprint;
	const uint64_t linked = fingerprint.anchor_address();
	Range left = code;

	for (const bool upwards : {true, false}) {
		for (uint64_t absent = 0; left.size() >= PAGE_BYTES && absent < MAX_ABSENT_PAGES;) {
			const uint64_t page = upwards ? (left.start += PAGE_BYTES) - PAGE_BYTES
						      : left.end -= PAGE_BYTES;
			const uint64_t bias = page + linked % PAGE_BYTES - linked;
			const std::optional<bool> found = has_anchor(process, fingerprint, bias);

			absent = found ? 0 : absent + 1;
			if (found.value_or(false) && accept(bias))
				return;
		}
	}
	if (code.size() > MAX_BYTES_READ_WHOLE)
		return;

	const std::string bytes = process.read(code);
	for (size_t at = 0; (at = bytes.find(fingerprint.anchor(), at)) != bytes.npos; at++) {
		const uint64_t bias = code.start + at - linked;

		if (bias % PAGE_BYTES && accept(bias))
			return;
	}
}

std::string whole_path(const Process &process, const std::string &path)
{
	return starts_with(path, "/") ? path : read_link(proc_entry(process, "cwd")) + "/" + path;
}

Result<PatternRef> open_named_image(const Process &process, const std::string &path)
{
	const std::string whole = whole_path(process, path);
	Fd file = NEE_TRY(process.open_file(whole));
	const auto elf = NEE_TRY(ElfImage::open(std::move(file), whole, process.opener()));
	auto pattern = std::make_shared<ImagePattern>();

	pattern->source = std::make_shared<CodeSource>(CodeSource{"enclave", whole, elf, false});
	pattern->fingerprint = NEE_TRY(Fingerprint::of(*elf));
	return pattern;
}

std::vector<PatternRef> images_at_hand(const Process &process)
{
	std::vector<PatternRef> images;
	std::set<std::string> seen;
	std::vector<std::string> paths = paths_at_hand(process);

	for (const Mapping &mapping : process.mappings()) {
		if (mapping.executable)
			seen.insert(mapping.path);
	}
	// The first is the name of the program itself.
	for (size_t index = 1; index < paths.size() && images.size() < MAX_IMAGES_TRIED; index++) {
		if (!seen.insert(paths[index]).second)
			continue;
		if (Result<PatternRef> image = open_named_image(process, paths[index]))
			images.push_back(*image);
	}
	return images;
}

} // namespace nee
