// SPDX-License-Identifier: GPL-2.0
/*
 * Each time the mappings change, they are surveyed for placings: an ELF file at a bias. A
 * placing is found by an executable mapping of its file or, where the text has been swapped
 * for a copy, by the rest of the file's mappings. Once found, it stays the same unit through
 * such a swap, including the moments at which its text is missing.
 */
#include "nee/env/mapped_files.hpp"

#include <algorithm>
#include <libelf.h>
#include <sys/stat.h>

#include "nee/base/text.hpp"
#include "nee/env/copied_text.hpp"

namespace nee {
namespace {

// Shared anonymous memory has an inode and can start with an ELF header, but is no mapped file.
constexpr std::string_view SHARED_ANONYMOUS = "/dev/zero (deleted)";

// Beyond this many, the cache keeps only the files that are in use.
constexpr size_t CACHED_FILES = 256;

using SourceRef = std::shared_ptr<const CodeSource>;

bool is_of_file(const Mapping &mapping)
{
	return mapping.inode && mapping.path != SHARED_ANONYMOUS;
}

// Anonymous memory, a memfd or an unlinked file in hugetlbfs.
bool may_be_copy(const Mapping &mapping)
{
	return mapping.executable &&
	       (mapping.inode ? ends_with(mapping.path, " (deleted)")
			      : mapping.path.empty() || starts_with(mapping.path, "[anon"));
}

// Unset if the mapping has none of the segment's bytes.
std::optional<uint64_t> bias_by(const Segment &segment, const Mapping &mapping)
{
	const Range mapped{mapping.offset, mapping.offset + mapping.size()};
	if (!mapped.overlaps({segment.offset, segment.offset + segment.file_size}))
		return std::nullopt;
	return mapping.start - mapping.offset + segment.offset - segment.address;
}

bool covers(const Range &outer, const Range &inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

void extend(Range &range, const Range &by)
{
	range = range.size() ? Range{std::min(range.start, by.start), std::max(range.end, by.end)}
			     : by;
}

class MappedFiles final : public Environment {
public:
	explicit MappedFiles(std::shared_ptr<ElfCache> cache) : cache_(std::move(cache)) {}

	void refresh(Process &process, const Range &fresh, Findings &findings) override
	{
		const bool remapped = std::exchange(version_, process.mappings_version()) !=
				      process.mappings_version();
		if (remapped)
			update(survey(process, findings), findings);
		if (!remapped && !copy_awaited_ && !fresh.size())
			return;
		copy_awaited_ = false;
		for (auto &[placing, placed] : placed_)
			follow_copies(process, placed, fresh, findings);
	}

	void for_each(const Visitor &visit) const override
	{
		for (const auto &[placing, placed] : placed_)
			visit(placed.unit);
	}

	std::unique_ptr<Environment> fork(const Process &) const override
	{
		auto copy = std::make_unique<MappedFiles>(*this);
		copy->version_ = 0;
		return copy;
	}

private:
	using File = std::pair<uint64_t, uint64_t>;		 // device and inode
	using Placing = std::pair<uint64_t, const CodeSource *>; // bias and file

	// A placing in a survey. The range is what is executable of it, and may be empty.
	struct Sighting : Range {
		SourceRef source;
		Mapping file; // any mapping of it
	};
	using Survey = std::map<Placing, Sighting>;

	struct Placed {
		CodeRef unit;
		Mapping file;
		std::vector<CodeRef> copies = {};
	};

	Survey survey(const Process &process, Findings &findings)
	{
		const std::map<File, SourceRef> before = std::exchange(files_, {});
		const auto source_of = [&](const Mapping &mapping, Findings &report) {
			const File file{mapping.device, mapping.inode};
			const auto [entry, added] = files_.try_emplace(file);
			if (added)
				entry->second = before.count(file) ? before.at(file)
								   : load(process, mapping, report);
			return entry->second;
		};
		Survey found;
		Findings unreported; // about files that may be mere data
		const std::vector<Mapping> &mappings = process.mappings();

		for (const Mapping &mapping : mappings) {
			const SourceRef source = mapping.executable && is_of_file(mapping)
							 ? source_of(mapping, findings)
							 : nullptr;
			if (const auto bias =
				    source ? bias_of(*source->elf, mapping) : std::nullopt) {
				const Range text = text_of(*source->elf, *bias);
				extend(sight(found, source, *bias, mapping),
				       {std::max(mapping.start, text.start),
					std::min(mapping.end, text.end)});
			}
		}
		for (size_t at = 0; at < mappings.size(); at++) {
			const Mapping &mapping = mappings[at];
			const bool beside_copy =
				(at && may_be_copy(mappings[at - 1])) ||
				(at + 1 < mappings.size() && may_be_copy(mappings[at + 1]));
			if (mapping.executable || mapping.shared || !is_of_file(mapping) ||
			    (!beside_copy && !before.count({mapping.device, mapping.inode})))
				continue;
			if (const SourceRef source = source_of(mapping, unreported))
				sight_by_data(found, source, mapping, beside_copy);
		}
		if (const auto program = unmapped_program(process)) {
			if (const SourceRef source = source_of(program->file, unreported))
				sight(found, source, program->entry - entry_of(*source->elf),
				      program->file);
		}
		for (auto &[placing, sighting] : found)
			add_copies(process, placing.first, sighting);
		return found;
	}

	static Sighting &sight(Survey &found, const SourceRef &source, uint64_t bias,
			       const Mapping &file)
	{
		return found.try_emplace({bias, source.get()}, Sighting{{}, source, file})
			.first->second;
	}

	// Segments can share a page of the file, so a mapping may suggest more than one bias.
	void sight_by_data(Survey &found, const SourceRef &source, const Mapping &mapping,
			   bool beside_copy) const
	{
		for (const Segment &segment : source->elf->segments()) {
			const auto bias = bias_by(segment, mapping);
			if (bias && (beside_copy || placed_.count({*bias, source.get()})))
				sight(found, source, *bias, mapping);
		}
	}

	// The main program, if even its headers and its data have been swapped for copies.
	static std::optional<Executable> unmapped_program(const Process &process)
	{
		if (std::none_of(process.mappings().begin(), process.mappings().end(), may_be_copy))
			return std::nullopt;
		std::optional<Executable> program = process.executable();
		const Mapping *entry = program ? process.mapping_at(program->entry) : nullptr;
		return entry && may_be_copy(*entry) && entry->inode != program->file.inode
			       ? program
			       : std::nullopt;
	}

	static uint64_t entry_of(const ElfImage &elf)
	{
		const Elf64_Ehdr *header = elf64_getehdr(elf.handle());
		return header ? header->e_entry : 0;
	}

	static void add_copies(const Process &process, uint64_t bias, Sighting &sighting)
	{
		const ElfImage &elf = *sighting.source->elf;
		for (const Range &part :
		     swapped_parts(process, sighting.file, text_of(elf, bias))) {
			if (holds_text(process, elf, bias, part))
				extend(sighting, part);
		}
	}

	void update(const Survey &found, Findings &findings)
	{
		for (auto known = placed_.begin(); known != placed_.end();) {
			auto &[placing, placed] = *known;
			if (continues(found, placing, *placed.unit)) {
				++known;
				continue;
			}
			findings.changes.push_back({false, placed.unit});
			for (const CodeRef &copy : placed.copies)
				findings.copies.push_back({false, copy});
			known = placed_.erase(known);
		}
		for (const auto &[placing, sighting] : found) {
			if (!sighting.size() || placed_.count(placing))
				continue;
			const auto unit = std::make_shared<CodeUnit>(
				CodeUnit{sighting, sighting.source, placing.first, {}});
			placed_[placing] = {unit, sighting.file};
			findings.changes.push_back({true, unit});
		}
	}

	// A unit outlasts the loss of some or all of its text, unless another file is there now.
	static bool continues(const Survey &found, const Placing &placing, const CodeUnit &unit)
	{
		const auto same = found.find(placing);
		if (same == found.end() || (same->second.size() && !covers(unit, same->second)))
			return false;
		return covers(same->second, unit) ||
		       std::none_of(found.begin(), found.end(), [&](const auto &other) {
			       return other.first != placing && other.second.overlaps(unit);
		       });
	}

	void follow_copies(const Process &process, Placed &placed, const Range &fresh,
			   Findings &findings)
	{
		const CodeUnit &unit = *placed.unit;
		std::vector<CodeRef> &copies = placed.copies;
		for (auto copy = copies.begin(); copy != copies.end();) {
			const Mapping *mapping = process.mapping_at((*copy)->start);
			if (mapping && !mapping->same_file(placed.file)) {
				++copy;
				continue;
			}
			findings.copies.push_back({false, *copy});
			copy = copies.erase(copy);
		}
		for (const Range &part : swapped_parts(process, placed.file, unit)) {
			const bool known =
				std::any_of(copies.begin(), copies.end(), [&](const CodeRef &copy) {
					return covers(*copy, part);
				});
			if (known && !part.overlaps(fresh))
				continue;
			if (!holds_text(process, *unit.source->elf, unit.bias, part)) {
				copy_awaited_ = true;
				findings.fresh_is_unfilled |= part.overlaps(fresh);
			} else if (!known) {
				copies.push_back(copy_of(unit, part));
				findings.copies.push_back({true, copies.back()});
			}
		}
	}

	// No MMAP record of the kernel's names the copy's file.
	static CodeRef copy_of(const CodeUnit &unit, const Range &part)
	{
		auto source = std::make_shared<CodeSource>(*unit.source);
		source->mapped_file = false;
		return std::make_shared<CodeUnit>(CodeUnit{part, source, unit.bias, {}});
	}

	// Null for what is not an ELF file.
	SourceRef load(const Process &process, const Mapping &mapping, Findings &findings)
	{
		Result<Fd> file = process.open_mapped(mapping);
		struct stat status;
		if (!file || fstat(file->get(), &status)) {
			if (!file && !mapping.shared && !starts_with(mapping.path, "/memfd:") &&
			    !starts_with(mapping.path, "/dev/"))
				findings.warnings.push_back(file.error().message +
							    "; its names are unknown");
			return nullptr;
		}
		const uint64_t changed =
			status.st_ctim.tv_sec * NS_PER_SECOND + status.st_ctim.tv_nsec;
		trim_cache();
		SourceRef &source = (*cache_)[{mapping.device, mapping.inode, changed}];
		if (source)
			return source;
		if (auto elf = ElfImage::open(std::move(*file), mapping.path, process.opener()))
			source = std::make_shared<CodeSource>(
				CodeSource{"file", mapping.path, *elf, true});
		return source;
	}

	// A build runs thousands of programs, and each image holds memory and a descriptor.
	void trim_cache()
	{
		if (cache_->size() < CACHED_FILES)
			return;
		for (auto entry = cache_->begin(); entry != cache_->end();)
			entry = entry->second.use_count() > 1 ? std::next(entry)
							      : cache_->erase(entry);
	}

	std::shared_ptr<ElfCache> cache_;
	uint64_t version_ = 0;
	std::map<File, SourceRef> files_;
	std::map<Placing, Placed> placed_;
	bool copy_awaited_ =
		false; // some text has been swapped for memory that does not hold it yet
};

} // namespace

std::optional<uint64_t> bias_of(const ElfImage &elf, const Mapping &mapping)
{
	for (const Segment &segment : elf.segments()) {
		if (const auto bias = bias_by(segment, mapping); bias && segment.executable())
			return bias;
	}
	return std::nullopt;
}

std::unique_ptr<Environment> follow_mapped_files(std::shared_ptr<ElfCache> cache)
{
	return std::make_unique<MappedFiles>(std::move(cache));
}

} // namespace nee
