// SPDX-License-Identifier: GPL-2.0
#include "nee/env/mapped_files.hpp"

#include <sys/stat.h>

#include "nee/base/text.hpp"

namespace nee {
namespace {

// It has an inode, and can start with an ELF header, but is laid out as memory is.
constexpr std::string_view SHARED_ANONYMOUS = "/dev/zero (deleted)";

using SourceRef = std::shared_ptr<const CodeSource>;

class MappedFiles final : public Environment {
public:
	explicit MappedFiles(std::shared_ptr<ElfCache> cache) : cache_(std::move(cache)) {}

	void refresh(Process &process, const Range &, Findings &findings) override
	{
		if (process.mappings_version() == version_)
			return;
		version_ = process.mappings_version();

		std::map<Placing, CodeUnit> now = survey(process, findings);
		for (auto known = units_.begin(); known != units_.end();) {
			const auto same = now.find(known->first);
			if (same != now.end() && same->second.start == known->second->start &&
			    same->second.end == known->second->end) {
				now.erase(same);
				++known;
			} else {
				findings.changes.push_back({false, known->second});
				known = units_.erase(known);
			}
		}
		for (auto &[placing, unit] : now) {
			units_[placing] = std::make_shared<CodeUnit>(std::move(unit));
			findings.changes.push_back({true, units_[placing]});
		}
	}

	void for_each(const Visitor &visit) const override
	{
		for (const auto &[placing, unit] : units_)
			visit(unit);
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

	std::map<Placing, CodeUnit> survey(const Process &process, Findings &findings)
	{
		std::map<File, SourceRef> files;
		std::map<Placing, CodeUnit> units;
		for (const Mapping &mapping : process.mappings()) {
			if (!mapping.executable || !mapping.inode ||
			    mapping.path == SHARED_ANONYMOUS)
				continue;
			const File file{mapping.device, mapping.inode};
			if (!files_.count(file))
				files_[file] = load(process, mapping, findings);
			const SourceRef &source = files[file] = files_[file];
			const auto bias = source ? bias_of(*source->elf, mapping) : std::nullopt;
			if (!bias)
				continue;
			const CodeUnit first{mapping, source, *bias, {}};
			units.try_emplace({*bias, source.get()}, first).first->second.end =
				mapping.end;
		}
		files_ = std::move(files);
		return units;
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
		SourceRef &source = (*cache_)[{mapping.device, mapping.inode, changed}];
		if (source)
			return source;
		if (auto elf = ElfImage::open(std::move(*file), mapping.path, process.opener()))
			source = std::make_shared<CodeSource>(
				CodeSource{"file", mapping.path, *elf, true});
		return source;
	}

	std::shared_ptr<ElfCache> cache_;
	uint64_t version_ = 0;
	std::map<File, SourceRef> files_;
	std::map<Placing, CodeRef> units_;
};

} // namespace

std::optional<uint64_t> bias_of(const ElfImage &elf, const Mapping &mapping)
{
	const Range mapped{mapping.offset, mapping.offset + mapping.size()};
	for (const Segment &segment : elf.segments()) {
		if (segment.executable() &&
		    mapped.overlaps({segment.offset, segment.offset + segment.file_size}))
			return mapping.start - mapping.offset + segment.offset - segment.address;
	}
	return std::nullopt;
}

std::unique_ptr<Environment> follow_mapped_files(std::shared_ptr<ElfCache> cache)
{
	return std::make_unique<MappedFiles>(std::move(cache));
}

} // namespace nee
