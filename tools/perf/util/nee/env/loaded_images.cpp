// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the copies of an --image that a program has loaded by itself. Executable memory is
 * searched for the image's anchor, a short run of its code, and each hit is checked against
 * the whole fingerprint. Memory that has just become executable is searched at once; all
 * other memory is searched repeatedly, in a bounded share of the time.
 */
#include "nee/env/loaded_images.hpp"

#include <cinttypes>
#include <cstring>
#include <map>
#include <set>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/env/sgx/enclave.hpp"

namespace nee {
namespace {

constexpr uint64_t BLOCK_BYTES = 1 << 20;
// In a larger file, an image is looked for only as the file itself.
constexpr uint64_t MAX_SEARCHED_FILE_BYTES = 16 << 20;
// After a search of all memory, the next waits for this many times as long as it took.
constexpr uint64_t REST_FACTOR = 4;

// Whether the kernel made the mapping, as it does the vDSO and the copies of probed instructions.
bool is_kernels(const Mapping &mapping)
{
	return starts_with(mapping.path, "[") && !mapping.writable &&
	       !starts_with(mapping.path, "[anon");
}

// Whether its bytes can change while it stays mapped.
bool is_changeable(const Mapping &mapping)
{
	return !mapping.inode || mapping.writable || mapping.shared ||
	       ends_with(mapping.path, " (deleted)");
}

class LoadedImage final : public Environment {
public:
	explicit LoadedImage(std::shared_ptr<ImagePattern> pattern) : pattern_(std::move(pattern))
	{
	}

	void refresh(Process &process, const Range &fresh, Findings &findings) override
	{
		const uint64_t start = monotonic_ns();
		// After a near miss, the fresh memory may hold the rest of the image.
		const bool everywhere = start >= next_search_ || (fresh.size() && near_miss_);
		if (process.gone() || (!everywhere && !fresh.size()))
			return;
		near_miss_ = near_miss_ && !everywhere;

		drop_replaced(process, everywhere ? Range{0, UINT64_MAX} : fresh, findings);
		if (pattern_->address)
			try_copy(process,
				 *pattern_->address - pattern_->source->elf->extent().start,
				 findings);
		else
			search(process, fresh, everywhere, findings);

		if (everywhere) {
			const uint64_t end = monotonic_ns();
			last_search_ = start;
			next_search_ = end + (end - start) * REST_FACTOR;
		}
	}

	void for_each(const Visitor &visit) const override
	{
		for (const auto &[bias, unit] : copies_)
			visit(unit);
	}

	std::unique_ptr<Environment> fork(const Process &) const override
	{
		return std::make_unique<LoadedImage>(*this);
	}

private:
	std::optional<uint64_t> first_difference(const Process &process, uint64_t bias) const
	{
		return pattern_->fingerprint.first_difference(
			bias, [&](const Range &range) { return process.read(range); });
	}

	bool has_anchor(const Process &process, uint64_t bias) const
	{
		const std::string_view anchor = pattern_->fingerprint.anchor();
		const uint64_t start = pattern_->fingerprint.anchor_address() + bias;
		return process.read({start, start + anchor.size()}) == anchor;
	}

	void drop_replaced(Process &process, const Range &within, Findings &findings)
	{
		for (auto copy = copies_.begin(); copy != copies_.end();) {
			const auto &[bias, unit] = *copy;
			if (!unit->overlaps(within) || !first_difference(process, bias)) {
				++copy;
				continue;
			}
			// The thread that we read through may have exited.
			process.reload_mappings();
			const auto difference = first_difference(process, bias);
			if (process.gone() || !difference)
				return;
			if (has_anchor(process, bias))
				findings.warnings.push_back(
					format("the code of %s changed at %#" PRIx64
					       ", so that copy is no longer followed",
					       unit->source->path.c_str(), *difference));
			findings.changes.push_back({false, unit});
			copy = copies_.erase(copy);
		}
	}

	void try_copy(const Process &process, uint64_t bias, Findings &findings)
	{
		const Mapping *mapping =
			process.mapping_at(pattern_->fingerprint.anchor_address() + bias);
		if (copies_.count(bias) || !mapping || !mapping->executable ||
		    is_enclave_device(mapping->path))
			return;
		if (const auto difference = first_difference(process, bias)) {
			pattern_->mismatch = difference;
			near_miss_ = true;
			return;
		}
		const Range extent = pattern_->source->elf->extent();
		copies_[bias] = std::make_shared<CodeUnit>(CodeUnit{
			{extent.start + bias, extent.end + bias}, pattern_->source, bias, {}});
		findings.changes.push_back({true, copies_[bias]});
		if (last_search_)
			findings.unseen_since = std::min(findings.unseen_since, last_search_);
		pattern_->found = true;
	}

	void search(const Process &process, const Range &fresh, bool everywhere, Findings &findings)
	{
		for (const Mapping &mapping : process.mappings()) {
			if (!mapping.executable || is_kernels(mapping) ||
			    is_enclave_device(mapping.path))
				continue;
			const bool is_fresh = mapping.overlaps(fresh);
			if (!is_fresh && !everywhere)
				continue;
			if (!is_changeable(mapping) &&
			    !searched_files_.emplace(mapping.start, mapping.inode).second &&
			    !is_fresh)
				continue;
			for (const Range &range : worth_searching(process, mapping))
				search_range(process, range, findings);
		}
	}

	std::vector<Range> worth_searching(const Process &process, const Mapping &mapping) const
	{
		if (!mapping.inode)
			return process.populated(mapping);
		if (is_changeable(mapping) || mapping.size() <= MAX_SEARCHED_FILE_BYTES)
			return {mapping};
		const std::string_view anchor = pattern_->fingerprint.anchor();
		const uint64_t offset = anchor.data() - pattern_->source->elf->bytes().data();
		const uint64_t start = mapping.start - mapping.offset + offset;
		return {{start, start + anchor.size()}};
	}

	void search_range(const Process &process, const Range &range, Findings &findings)
	{
		const std::string_view anchor = pattern_->fingerprint.anchor();
		for (uint64_t start = range.start; start < range.end; start += BLOCK_BYTES) {
			const std::string block = process.read(
				{start,
				 std::min(start + BLOCK_BYTES + anchor.size() - 1, range.end)});
			for (size_t at = 0;
			     const void *hit = memmem(block.data() + at, block.size() - at,
						      anchor.data(), anchor.size());
			     at++) {
				at = static_cast<const char *>(hit) - block.data();
				try_copy(process,
					 start + at - pattern_->fingerprint.anchor_address(),
					 findings);
			}
		}
	}

	std::shared_ptr<ImagePattern> pattern_;
	std::map<uint64_t, CodeRef> copies_;			 // by bias
	std::set<std::pair<uint64_t, uint64_t>> searched_files_; // address and inode
	uint64_t last_search_ = 0;
	uint64_t next_search_ = 0;
	bool near_miss_ = false;
};

} // namespace

Result<ImageSpec> parse_image_spec(const std::string &text)
{
	const size_t at = text.rfind('@');
	if (at == std::string::npos || !access(text.c_str(), F_OK))
		return ImageSpec{text, std::nullopt};
	const auto address = parse_hex(trim(std::string_view(text).substr(at + 1)));
	if (!address)
		return fail(
			"--image %s: there is no such file, and '%s' is not a hexadecimal address",
			text.c_str(), &text[at + 1]);
	return ImageSpec{text.substr(0, at), address};
}

Result<std::shared_ptr<ImagePattern>> ImagePattern::load(const ImageSpec &spec)
{
	const auto elf = NEE_TRY(ElfImage::open(spec.path));
	elf->bytes(); // The file may be overwritten before a copy of it is found.
	auto pattern = std::make_shared<ImagePattern>();
	pattern->source =
		std::make_shared<CodeSource>(CodeSource{"image", elf->path(), elf, false});
	pattern->address = spec.address;
	pattern->fingerprint = NEE_TRY(Fingerprint::of(*elf));
	return pattern;
}

Error ImagePattern::not_found() const
{
	std::string reason = "no executable mapping holds it";
	if (!obstacle.empty())
		return fail("--image %s cannot be found: %s", source->path.c_str(),
			    obstacle.c_str());
	if (mismatch)
		reason = format("they differ at %#" PRIx64, *mismatch);
	else if (address)
		reason = format("it would not be executable at %#" PRIx64, *address);
	return fail("--image %s is not the code in memory: %s", source->path.c_str(),
		    reason.c_str());
}

std::unique_ptr<Environment> follow_loaded_image(std::shared_ptr<ImagePattern> pattern)
{
	return std::make_unique<LoadedImage>(std::move(pattern));
}

} // namespace nee
