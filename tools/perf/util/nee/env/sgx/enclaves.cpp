// SPDX-License-Identifier: GPL-2.0
/*
 * Finds a process's enclaves, and the ELF images in them. The kernel lists the enclaves,
 * or on a stock kernel they are worked out from the mappings. An image is one that the
 * user named, one that the host has at hand, or one in the runtime's list for debuggers;
 * in each case its code is compared with the enclave's before it is believed.
 */
#include "nee/env/sgx/enclaves.hpp"

#include <algorithm>
#include <cinttypes>
#include <set>

#include "nee/base/text.hpp"
#include "nee/env/sgx/enclave_mappings.hpp"

namespace nee {
namespace {

constexpr size_t MAX_WARNINGS = 8;

// Executable memory that is not an ordinary mapping of a file, nor the vDSO.
bool holds_nested_code(const Mapping &mapping)
{
	return mapping.executable &&
	       (mapping.shared || mapping.path.empty() || starts_with(mapping.path, "[anon") ||
		ends_with(mapping.path, " (deleted)"));
}

// Enclave memory is read only when something has happened: a mapping has become
// executable, an enclave has been initialized, or a runtime's list has changed.
class Enclaves final : public Environment {
public:
	Enclaves(std::shared_ptr<EnclaveSetup> setup, std::vector<PatternRef> wanted)
		: setup_(std::move(setup)), wanted_(std::move(wanted))
	{
	}

	void refresh(Process &process, const Range &fresh, Findings &findings) override
	{
		note_files(findings);
		if (process.gone())
			return;

		const bool remapped = version_ != process.mappings_version() || fresh.size();

		version_ = process.mappings_version();
		if (remapped)
			survey(process, fresh, findings);
		if (!setup_->names_wanted)
			return;
		if (has_nested_code_)
			read_lists(process, findings);
		for (auto &[base, followed] : enclaves_) {
			if (remapped)
				search(process, followed, fresh, findings);
		}
	}

	void for_each(const Visitor &visit) const override
	{
		for (const auto &[bias, image] : images_)
			visit(image.unit);
	}

	std::unique_ptr<Environment> fork(const Process &) const override
	{
		auto copy = std::make_unique<Enclaves>(*this);

		copy->version_ = 0;
		return copy;
	}

private:
	struct Followed {
		std::shared_ptr<EnclaveSetup::Sighting> sighting;
		std::set<std::pair<uint64_t, uint64_t>> searched;
		// Images that matched only in part, with their bias. The rest of their code
		// may be yet to be mapped, so they are tried again.
		std::set<std::pair<PatternRef, uint64_t>> near_misses;
	};

	struct Image {
		CodeRef unit;
		PatternRef pattern;
	};

	using Entry = std::pair<uint64_t, uint64_t>; // of a list: the bias, and the path's address

	void note_files(const Findings &findings)
	{
		for (const auto &[added, unit] : findings.changes) {
			if (added && unit->source->mapped_file)
				files_.insert(unit);
			else
				files_.erase(unit);
		}
	}

	std::vector<Enclave> ask_kernel(const Process &process, Findings &findings)
	{
		if (!setup_->list)
			return mappings_.survey(process);
		if (!maps_enclave(process))
			return {};

		Result<EnclaveTable> table = setup_->list(process.live_thread());
		if (table)
			return table->enclaves;
		if (table.error().code != ESRCH)
			findings.warnings.push_back(
				format("cannot look at the enclaves of process %d: %s",
				       process.pid(), table.error().message.c_str()));
		return {};
	}

	// What the mappings show of an enclave changes as its runtime maps more of it, or less.
	std::optional<Followed> take_earlier_view(const Enclave &enclave)
	{
		const auto earlier =
			std::find_if(enclaves_.begin(), enclaves_.end(), [&](const auto &entry) {
				return entry.second.sighting->overlaps(enclave);
			});

		if (setup_->list || earlier == enclaves_.end() ||
		    (earlier->second.sighting->mode == Enclave::Mode::Debug &&
		     enclave.mode == Enclave::Mode::Production))
			return std::nullopt;
		auto followed = std::move(enclaves_.extract(earlier).mapped());

		// Before it had its pages, it could not be told from a production enclave.
		for (const PatternRef &pattern : wanted_) {
			if (followed.sighting->mode != enclave.mode)
				pattern->obstacle.clear();
		}
		static_cast<Enclave &>(*followed.sighting) = enclave;
		return followed;
	}

	void survey(const Process &process, const Range &fresh, Findings &findings)
	{
		std::map<uint64_t, Followed> now;

		for (const Enclave &enclave : ask_kernel(process, findings)) {
			if (!enclave.initialized)
				continue;
			if (std::optional<Followed> followed = take_earlier_view(enclave)) {
				now[enclave.start] = std::move(*followed);
				continue;
			}
			const auto known = enclaves_.find(enclave.start);

			if (known != enclaves_.end() &&
			    known->second.sighting->end == enclave.end &&
			    known->second.sighting->mode == enclave.mode)
				now.insert(enclaves_.extract(known));
			else
				now[enclave.start].sighting = add_sighting(enclave);
		}
		for (const auto &[base, gone] : std::exchange(enclaves_, std::move(now)))
			drop_if(findings, [&gone = gone](uint64_t, const Image &image) {
				return image.unit->overlaps(*gone.sighting);
			});
		drop_if(findings, [&](uint64_t bias, const Image &image) {
			return !process.mapping_at(anchor_of(*image.pattern, bias)) ||
			       (fresh.holds(anchor_of(*image.pattern, bias)) &&
				!is_loaded_at(process, *image.pattern, bias));
		});
		// What a list names may have been mapped by now.
		for (auto entry = listed_.begin(); fresh.size() && entry != listed_.end();)
			entry = images_.count(entry->first) ? std::next(entry)
							    : listed_.erase(entry);
		has_nested_code_ = std::any_of(process.mappings().begin(), process.mappings().end(),
					       holds_nested_code);
	}

	std::shared_ptr<EnclaveSetup::Sighting> add_sighting(const Enclave &enclave)
	{
		for (const PatternRef &pattern : wanted_) {
			if (enclave.mode == Enclave::Mode::Production)
				pattern->obstacle = format("the enclave at %#" PRIx64 " is %s",
							   enclave.start, PRODUCTION_ENCLAVE);
		}
		return setup_->sightings.emplace_back(
			std::make_shared<EnclaveSetup::Sighting>(EnclaveSetup::Sighting{enclave}));
	}

	template <typename Predicate>
	void drop_if(Findings &findings, const Predicate &matches)
	{
		for (auto image = images_.begin(); image != images_.end();) {
			if (!matches(image->first, image->second)) {
				++image;
				continue;
			}
			findings.changes.push_back({false, image->second.unit});
			image = images_.erase(image);
		}
	}

	static uint64_t anchor_of(const ImagePattern &pattern, uint64_t bias)
	{
		return pattern.fingerprint.anchor_address() + bias;
	}

	// Null outside the kernel's enclaves.
	EnclaveSetup::Sighting *enclave_at(uint64_t address) const
	{
		for (const auto &[base, followed] : enclaves_) {
			if (followed.sighting->holds(address))
				return followed.sighting.get();
		}
		return nullptr;
	}

	void add(const PatternRef &pattern, uint64_t bias, bool listed, Findings &findings)
	{
		const CodeSource &file = *pattern->source;
		Range range{file.elf->extent().start + bias, file.elf->extent().end + bias};

		// A loader need not load the header, or anything else that is not code.
		if (EnclaveSetup::Sighting *enclave = enclave_at(anchor_of(*pattern, bias))) {
			range = {range.start > range.end ? enclave->start
							 : std::max(range.start, enclave->start),
				 std::min(range.end, enclave->end)};
			enclave->has_image = true;
		}
		const auto source = std::make_shared<CodeSource>(
			CodeSource{"enclave", file.path, file.elf, false, !listed});
		const auto unit = std::make_shared<CodeUnit>(CodeUnit{range, source, bias, {}});

		images_[bias] = {unit, pattern};
		findings.changes.push_back({true, unit});
		pattern->found = true;
	}

	bool holds(const Followed &followed, const PatternRef &pattern) const
	{
		return std::any_of(images_.begin(), images_.end(), [&](const auto &entry) {
			return entry.second.pattern == pattern &&
			       entry.second.unit->overlaps(*followed.sighting);
		});
	}

	bool try_image(const Process &process, Followed &followed, const PatternRef &pattern,
		       uint64_t bias, Findings &findings)
	{
		if (!is_loaded_at(process, *pattern, bias)) {
			followed.near_misses.emplace(pattern, bias);
			return false;
		}
		if (!images_.count(bias))
			add(pattern, bias, false, findings);
		pattern->found = true;
		return true;
	}

	void look_for(const Process &process, Followed &followed, const PatternRef &pattern,
		      const Range &code, Findings &findings)
	{
		const auto accept = [&](uint64_t bias) {
			return try_image(process, followed, pattern, bias, findings);
		};

		if (holds(followed, pattern))
			return;
		if (!pattern->address)
			return search_enclave(process, code, *pattern, accept);

		const uint64_t bias = *pattern->address - pattern->source->elf->extent().start;
		if (code.holds(anchor_of(*pattern, bias)))
			accept(bias);
	}

	void search(const Process &process, Followed &followed, const Range &fresh,
		    Findings &findings)
	{
		for (const Mapping &mapping : process.mappings()) {
			if (followed.sighting->mode != Enclave::Mode::Debug ||
			    !mapping.executable || !mapping.overlaps(*followed.sighting))
				continue;
			if (!followed.searched.emplace(mapping.start, mapping.end).second &&
			    !mapping.overlaps(fresh))
				continue;
			for (const auto &[pattern, bias] : std::exchange(followed.near_misses, {}))
				try_image(process, followed, pattern, bias, findings);
			for (const PatternRef &pattern : wanted_)
				look_for(process, followed, pattern, mapping, findings);
			// A runtime lists its image too late for the first calls to be counted.
			if (!wanted_.empty() || followed.sighting->has_image || mapping.writable)
				continue;
			for (const PatternRef &pattern : images_at_hand(process))
				look_for(process, followed, pattern, mapping, findings);
		}
	}

	DebuggerList read_all(const Process &process)
	{
		DebuggerList list;

		for (const CodeRef &file : files_) {
			const auto [heads, is_new] =
				setup_->list_heads.try_emplace(file->source->elf);

			if (is_new)
				heads->second = find_list_heads(*file->source->elf);
			for (const ListHead &head : heads->second)
				read_debugger_list(process,
						   {head.runtime, head.address + file->bias}, list);
		}
		return list;
	}

	void read_lists(const Process &process, Findings &findings)
	{
		const DebuggerList list = read_all(process);
		std::set<Entry> before = std::exchange(listed_, {});
		std::set<uint64_t> unlisted;

		if (list.too_long)
			findings.warnings.emplace_back(
				"the enclave runtime's list of images is too long; the rest is ignored");
		for (const ListedImage &image : list.images)
			listed_.emplace(image.bias, image.path.start);
		for (const Entry &entry : before) {
			if (!listed_.count(entry))
				unlisted.insert(entry.first);
		}
		// The list may have been changing as we read it, so check that the code has gone.
		drop_if(findings, [&](uint64_t bias, const Image &image) {
			return unlisted.count(bias) && !is_loaded_at(process, *image.pattern, bias);
		});
		size_t ignored = 0;
		for (const ListedImage &image : list.images) {
			if (!before.emplace(image.bias, image.path.start).second ||
			    images_.count(image.bias))
				continue;
			const Status added = add_listed(process, image, findings);

			if (!added && ++ignored <= MAX_WARNINGS)
				findings.warnings.push_back(
					"ignoring an image that the enclave runtime lists: " +
					added.error().message);
		}
		if (ignored > MAX_WARNINGS)
			findings.warnings.push_back(
				format("ignoring %zu more of its images", ignored - MAX_WARNINGS));
	}

	Status add_listed(const Process &process, const ListedImage &image, Findings &findings)
	{
		const EnclaveSetup::Sighting *enclave = enclave_at(image.bias);
		const auto is_host_file = [&](const CodeRef &file) {
			return file->bias == image.bias;
		};

		if (enclave ? enclave->mode == Enclave::Mode::Production
			    : std::any_of(files_.begin(), files_.end(), is_host_file))
			return {};
		// The user's copy may have the names that the runtime's lacks.
		for (const PatternRef &pattern : wanted_) {
			const auto earlier = pattern->mismatch;

			if (is_loaded_at(process, *pattern, image.bias)) {
				// In ordinary memory, it is found like any loaded image.
				if (enclave_at(anchor_of(*pattern, image.bias)))
					add(pattern, image.bias, true, findings);
				note_simulation(image, *pattern);
				return {};
			}
			pattern->mismatch = earlier;
		}

		const PatternRef pattern =
			NEE_TRY(open_named_image(process, read_path(process, image)));
		if (!is_loaded_at(process, *pattern, image.bias))
			return fail("%s is not the code in memory; they differ at %#" PRIx64,
				    pattern->source->path.c_str(), *pattern->mismatch);
		add(pattern, image.bias, true, findings);
		note_simulation(image, *pattern);
		return {};
	}

	void note_simulation(const ListedImage &image, const ImagePattern &pattern)
	{
		if (!image.simulation || enclave_at(image.bias))
			return;

		const auto same = [&](const auto &seen) { return seen->start == image.bias; };
		auto enclave = *image.simulation;

		enclave.end = std::max(enclave.end, image.bias + pattern.source->elf->extent().end);
		if (std::none_of(setup_->sightings.begin(), setup_->sightings.end(), same))
			add_sighting(enclave)->has_image = true;
	}

	std::shared_ptr<EnclaveSetup> setup_;
	std::vector<PatternRef> wanted_;
	EnclaveMappings mappings_;
	uint64_t version_ = 0;
	bool has_nested_code_ = false;
	std::set<CodeRef> files_;
	std::map<uint64_t, Followed> enclaves_; // by base
	std::map<uint64_t, Image> images_;	// by bias
	std::set<Entry> listed_;
};

} // namespace

std::vector<std::string> EnclaveSetup::warnings() const
{
	std::vector<std::string> lines;

	for (const auto &enclave : sightings) {
		if (!names_wanted || enclave->has_image || lines.size() == MAX_WARNINGS)
			continue;
		lines.push_back(format("the enclave at %#" PRIx64 " ", enclave->start));
		lines.back() += enclave->mode == Enclave::Mode::Production
					? format("is %s", PRODUCTION_ENCLAVE)
					: "has no known image; pass its ELF file with --image";
	}
	return lines;
}

bool EnclaveSetup::has_debug_enclave(const Process &process) const
{
	const auto is_debug = [&](const Mapping &mapping) {
		return is_enclave_device(mapping.path) &&
		       std::any_of(sightings.begin(), sightings.end(), [&](const auto &enclave) {
			       return enclave->mode == Enclave::Mode::Debug &&
				      enclave->overlaps(mapping);
		       });
	};

	return !sightings.empty() &&
	       std::any_of(process.mappings().begin(), process.mappings().end(), is_debug);
}

std::unique_ptr<Environment> follow_enclaves(std::shared_ptr<EnclaveSetup> setup,
					     std::vector<PatternRef> images)
{
	return std::make_unique<Enclaves>(std::move(setup), std::move(images));
}

} // namespace nee
