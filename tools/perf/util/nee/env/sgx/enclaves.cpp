// SPDX-License-Identifier: GPL-2.0
/*
 * Finds a process's enclaves, and the ELF images in them. The kernel lists the enclaves,
 * or on a stock kernel they are worked out from the mappings. An image is one that the
 * user named, one that the host has at hand, one in the runtime's list for debuggers,
 * or one that Gramine has loaded since. In each case its code is compared with the enclave's
 * before it is believed.
 */
#include "nee/env/sgx/enclaves.hpp"

#include <algorithm>
#include <cinttypes>
#include <set>

#include "nee/base/text.hpp"
#include "nee/env/sgx/enclave_mappings.hpp"
#include "nee/env/sgx/gramine.hpp"

namespace nee {
namespace {

constexpr size_t MAX_WARNINGS = 8;
// After a look at what an enclave may have loaded, the next waits this many times as long.
constexpr uint64_t REST_FACTOR = 10;

// Executable memory that is not an ordinary mapping of a file, nor the vDSO.
bool holds_nested_code(const Mapping &mapping)
{
	return mapping.executable &&
	       (mapping.shared || mapping.path.empty() || starts_with(mapping.path, "[anon") ||
		ends_with(mapping.path, " (deleted)"));
}

// Enclave memory is read only when something has happened: a mapping has become
// executable, an enclave has been initialized, or a runtime's list has changed. The
// exception is code that an enclave loads by itself, where no hook tells of it.
class Enclaves final : public Environment {
public:
	Enclaves(std::shared_ptr<EnclaveSetup> setup, std::shared_ptr<const RuntimeSetup> runtimes,
		 std::vector<PatternRef> wanted)
		: setup_(std::move(setup)), runtimes_(std::move(runtimes)),
		  wanted_(std::move(wanted))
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
		if (has_nested_code_ && !gramine_)
			read_lists(process, findings);
		for (auto &[base, followed] : enclaves_) {
			if (remapped)
				search(process, followed, fresh, findings);
		}
		if (has_nested_code_ && fresh.size())
			search_simulation(process, fresh, findings);
		if (!enclaves_.empty())
			poll(process, findings);
	}

	void follow_hook(Process &process, const HookHit &hit, Findings &findings) override
	{
		if (!gramine_)
			return;

		const Gramine::Change change = gramine_->follow_hook(process, *runtimes_, hit);
		const auto is_there = [&](const Gramine::Copy &copy) {
			return add_loaded(process, copy, true, findings);
		};

		drop_if(findings, [&](uint64_t, const Image &image) {
			return image.unit != gramine_->pal() &&
			       image.unit->overlaps(change.replaced);
		});
		if (change.needs_survey)
			survey_gramine(process, true, findings);
		else if (std::none_of(change.copies.begin(), change.copies.end(), is_there))
			survey_due_ = true;
	}

	void expire() override
	{
		next_poll_ = 0;
		survey_due_ = true;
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
		if (gramine_ && !images_.count(gramine_->pal()->bias))
			gramine_.reset();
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

	// How we have come by an image.
	enum class Found {
		WithItsMapping,
		Later,
		AtHook
	};

	void add(const Process &process, const PatternRef &pattern, uint64_t bias, Found how,
		 Findings &findings)
	{
		EnclaveSetup::Sighting *enclave = enclave_at(anchor_of(*pattern, bias));
		const CodeSource &file = *pattern->source;
		Range range{file.elf->extent().start + bias, file.elf->extent().end + bias};

		// A loader need not load the header, or anything else that is not code.
		if (enclave)
			range = {range.start > range.end ? enclave->start
							 : std::max(range.start, enclave->start),
				 std::min(range.end, enclave->end)};
		const auto source = std::make_shared<CodeSource>(CodeSource{
			"enclave", file.path, file.elf, false, how == Found::WithItsMapping});
		const auto unit = std::make_shared<CodeUnit>(CodeUnit{range, source, bias, {}});

		unit->held = how == Found::AtHook;
		images_[bias] = {unit, pattern};
		findings.changes.push_back({true, unit});
		pattern->found = true;
		if (enclave && !gramine_ && Gramine::is_pal(*file.elf)) {
			gramine_.emplace(unit, *enclave, wanted_);
			hooked_ = gramine_->add_hooks(process, *runtimes_);
			expire();
		} else if (enclave) {
			enclave->has_image = true;
		}
	}

	bool add_loaded(const Process &process, const Gramine::Copy &copy, bool held,
			Findings &findings)
	{
		std::vector<uint64_t> breakpoints;

		if (images_.count(copy.bias) ||
		    !is_loaded_at(process, *copy.pattern, copy.bias, &breakpoints))
			return false;
		if (held)
			remove_copied_breakpoints(process, *copy.pattern->source->elf, copy.bias,
						  breakpoints);
		add(process, copy.pattern, copy.bias, held ? Found::AtHook : Found::Later,
		    findings);
		return true;
	}

	void survey_gramine(const Process &process, bool held, Findings &findings)
	{
		drop_if(findings, [&](uint64_t bias, const Image &image) {
			// In a child, the code can come before the header.
			return !gramine_->is_still_there(process, *image.unit) &&
			       !is_loaded_at(process, *image.pattern, bias);
		});
		for (bool more = true; std::exchange(more, false);) {
			std::vector<CodeRef> known;

			for_each([&](const CodeRef &unit) { known.push_back(unit); });
			for (const Gramine::Copy &copy :
			     gramine_->survey(process, known, findings.warnings))
				more |= add_loaded(process, copy, held, findings);
		}
	}

	// A library OS that we do not know may have copied one of the user's images into its heap.
	void search_heaps(const Process &process, Followed &followed, Findings &findings)
	{
		for (const Mapping &mapping : process.mappings_in(*followed.sighting)) {
			for (const PatternRef &pattern : wanted_) {
				if (followed.sighting->mode == Enclave::Mode::Debug &&
				    mapping.executable && mapping.writable)
					look_for(process, followed, pattern, mapping, Found::Later,
						 findings);
			}
		}
	}

	void poll(const Process &process, Findings &findings)
	{
		const uint64_t start = monotonic_ns();
		const size_t changes = findings.changes.size();

		if (start < next_poll_)
			return;
		if (!gramine_) {
			for (auto &[base, followed] : enclaves_)
				search_heaps(process, followed, findings);
		} else if (std::exchange(survey_due_, false) || !hooked_) {
			survey_gramine(process, false, findings);
		}
		if (last_poll_ && findings.changes.size() > changes)
			findings.unseen_since = std::min(findings.unseen_since, last_poll_);
		last_poll_ = start;
		// What it took to compare a new image says nothing of the next look.
		if (findings.changes.size() == changes)
			next_poll_ = start + (monotonic_ns() - start) * (REST_FACTOR + 1);
	}

	bool holds(const Followed &followed, const PatternRef &pattern) const
	{
		return std::any_of(images_.begin(), images_.end(), [&](const auto &entry) {
			return entry.second.pattern == pattern &&
			       entry.second.unit->overlaps(*followed.sighting);
		});
	}

	bool try_image(const Process &process, Followed &followed, const PatternRef &pattern,
		       uint64_t bias, Found how, Findings &findings)
	{
		if (!is_loaded_at(process, *pattern, bias)) {
			followed.near_misses.emplace(pattern, bias);
			return false;
		}
		if (!images_.count(bias))
			add(process, pattern, bias, how, findings);
		pattern->found = true;
		return true;
	}

	void look_for(const Process &process, Followed &followed, const PatternRef &pattern,
		      const Range &code, Found how, Findings &findings)
	{
		const auto accept = [&](uint64_t bias) {
			return try_image(process, followed, pattern, bias, how, findings);
		};

		if (gramine_ || holds(followed, pattern))
			return;
		if (!pattern->address)
			return search_enclave(process, code, *pattern, accept);

		const uint64_t bias = *pattern->address - pattern->source->elf->extent().start;
		if (code.holds(anchor_of(*pattern, bias)))
			accept(bias);
	}

	void search_mapping(const Process &process, Followed &followed, const Mapping &mapping,
			    Findings &findings)
	{
		constexpr Found HOW = Found::WithItsMapping;

		for (const auto &[pattern, bias] : std::exchange(followed.near_misses, {}))
			try_image(process, followed, pattern, bias, HOW, findings);
		for (const PatternRef &pattern : wanted_)
			look_for(process, followed, pattern, mapping, HOW, findings);
		// A runtime lists its image too late for the first calls to be counted.
		if (gramine_ || followed.sighting->has_image || mapping.writable)
			return;
		for (const PatternRef &pattern : images_at_hand(process)) {
			if (wanted_.empty() || Gramine::is_pal(*pattern->source->elf))
				look_for(process, followed, pattern, mapping, HOW, findings);
		}
	}

	void search(const Process &process, Followed &followed, const Range &fresh,
		    Findings &findings)
	{
		std::vector<Mapping> mappings = process.mappings_in(*followed.sighting);

		// A heap is large, and need not be searched once its owner is known.
		std::stable_partition(mappings.begin(), mappings.end(),
				      [](const Mapping &mapping) { return !mapping.writable; });
		for (const Mapping &mapping : mappings) {
			if (followed.sighting->mode == Enclave::Mode::Debug && mapping.executable &&
			    (followed.searched.emplace(mapping.start, mapping.end).second ||
			     mapping.overlaps(fresh)))
				search_mapping(process, followed, mapping, findings);
		}
	}

	// A simulation's runtime, too, lists its image late. The user's own is found like any copy.
	void search_simulation(const Process &process, const Range &fresh, Findings &findings)
	{
		const Mapping *mapping = process.mapping_at(fresh.start);
		const auto has_list = [&](const CodeRef &file) { return !heads_of(file).empty(); };

		if (!wanted_.empty() || !mapping || !holds_nested_code(*mapping) ||
		    is_enclave_device(mapping->path) ||
		    std::none_of(files_.begin(), files_.end(), has_list))
			return;
		for (const PatternRef &pattern : images_at_hand(process)) {
			const uint64_t size = pattern->source->elf->extent().size();
			const Range code{fresh.start, std::min(fresh.end, fresh.start + size)};

			search_enclave(process, code, *pattern, [&](uint64_t bias) {
				if (!images_.count(bias) && is_loaded_at(process, *pattern, bias))
					add(process, pattern, bias, Found::WithItsMapping,
					    findings);
				return images_.count(bias);
			});
		}
	}

	const std::vector<ListHead> &heads_of(const CodeRef &file) const
	{
		const auto [heads, is_new] = setup_->list_heads.try_emplace(file->source->elf);

		if (is_new)
			heads->second = find_list_heads(*file->source->elf);
		return heads->second;
	}

	DebuggerList read_all(const Process &process)
	{
		DebuggerList list;

		for (const CodeRef &file : files_) {
			for (const ListHead &head : heads_of(file))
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
			if (gramine_ || !before.emplace(image.bias, image.path.start).second)
				continue;
			if (const auto known = images_.find(image.bias); known != images_.end()) {
				note_simulation(image, *known->second.pattern);
				continue;
			}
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
					add(process, pattern, image.bias, Found::Later, findings);
				note_simulation(image, *pattern);
				return {};
			}
			pattern->mismatch = earlier;
		}

		// Gramine lists the host's vDSO, and its own.
		const std::string path = read_path(process, image);
		if (starts_with(path, "[vdso"))
			return {};

		const PatternRef pattern = NEE_TRY(open_named_image(process, path));
		if (!is_loaded_at(process, *pattern, image.bias))
			return fail("%s is not the code in memory; they differ at %#" PRIx64,
				    pattern->source->path.c_str(), *pattern->mismatch);
		add(process, pattern, image.bias, Found::Later, findings);
		note_simulation(image, *pattern);
		return {};
	}

	void note_simulation(const ListedImage &image, const ImagePattern &pattern)
	{
		if (!image.simulation || enclave_at(image.bias))
			return;

		const auto same = [&](const auto &seen) { return seen->start == image.bias; };
		const ElfImage &elf = *pattern.source->elf;
		auto enclave = *image.simulation;

		enclave.end = std::max({enclave.end, image.bias + elf.extent().end,
					image.bias + signed_size(elf)});
		if (std::none_of(setup_->sightings.begin(), setup_->sightings.end(), same))
			add_sighting(enclave)->has_image = true;
	}

	std::shared_ptr<EnclaveSetup> setup_;
	std::shared_ptr<const RuntimeSetup> runtimes_;
	std::vector<PatternRef> wanted_;
	EnclaveMappings mappings_;
	uint64_t version_ = 0;
	bool has_nested_code_ = false;
	std::set<CodeRef> files_;
	std::map<uint64_t, Followed> enclaves_; // by base
	std::map<uint64_t, Image> images_;	// by bias
	std::set<Entry> listed_;
	std::optional<Gramine> gramine_;
	bool hooked_ = false; // Gramine tells of each load
	bool survey_due_ = false;
	uint64_t last_poll_ = 0;
	uint64_t next_poll_ = 0;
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
					     std::shared_ptr<const RuntimeSetup> runtimes,
					     std::vector<PatternRef> images)
{
	return std::make_unique<Enclaves>(std::move(setup), std::move(runtimes), std::move(images));
}

} // namespace nee
