// SPDX-License-Identifier: GPL-2.0
/*
 * Follows HotSpot's code cache. A hook, where there is one, reports each new method as it
 * is installed, and another each class before it can run. Walks of the whole cache and of all
 * classes find the rest: stubs, methods that have died, and all methods if there is no hook.
 * A walk is slow, so walks are spaced out.
 */
#include "nee/env/runtimes/hotspot/hotspot_code.hpp"

#include <algorithm>
#include <cerrno>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/runtimes/generated_code.hpp"
#include "nee/env/runtimes/hotspot/interpreted_methods.hpp"
#include "nee/expr/term.hpp"
#include "nee/image/usdt/usdt.hpp"

namespace nee {
namespace {

constexpr std::string_view LOAD_PROBE = "hotspot:compiled__method__load";
constexpr size_t CODE_ARGUMENT = 6;
// By the time that probe fires, other threads can call the method. Method::set_code()
// is what lets them, so it is the better hook, but only an unstripped libjvm names it.
constexpr std::string_view SET_CODE[] = {"_ZN6Method8set_codeERK12methodHandleP14CompiledMethod",
					 "_ZN6Method8set_codeERK12methodHandleP7nmethod"};
constexpr std::string_view ADD_LOOP = "_ZN13InstanceKlass15add_osr_nmethodEP7nmethod";
constexpr std::string_view LINK_CLASS = "_ZN13InstanceKlass15link_class_implEP10JavaThread";

// The pause after a walk, as a multiple of the time that it took.
constexpr uint64_t REST_FACTOR = 5, HOOKED_REST_FACTOR = 100;
constexpr uint64_t MIN_HOOKED_REST = NS_PER_SECOND;

// The probe's sites. Each emits an address within the new method.
std::vector<Hook> load_hooks(const CodeUnit &image)
{
	std::vector<Hook> hooks;
	const UsdtProbes probes(image.source->elf);
	for (const UsdtNote &note : probes.notes()) {
		if (note.full_name != LOAD_PROBE)
			continue;
		Operands arguments = probes.operands(note, image.bias);
		if (arguments.size() <= CODE_ARGUMENT || arguments[CODE_ARGUMENT].code.empty())
			return {};
		Expression &program = arguments[CODE_ARGUMENT].code;
		program.push_back({LWFP_OP_EMIT, 0, 0});
		hooks.push_back({note.address + image.bias,
				 note.semaphore ? note.semaphore + image.bias : 0, program});
	}
	return hooks;
}

class HotspotCode final : public Environment {
public:
	explicit HotspotCode(std::shared_ptr<const RuntimeSetup> setup) : setup_(std::move(setup))
	{
	}

	void refresh(Process &process, const Range &, Findings &findings) override
	{
		if (!open_cache(process, findings))
			return;
		const bool due = missed_ || (is_watched() && (active_ || !hooked_) &&
					     monotonic_ns() >= next_walk_);
		if (due && !process.gone())
			walk(process, findings);
	}

	void follow_image(Process &process, const CodeChange &image, Findings &findings) override
	{
		if (image.unit == image_)
			close(process, findings);
		if (!image.added || image_ || !(tables_ = HotspotTables::find(*image.unit)))
			return;
		image_ = image.unit;
		hook(process);
		missed_ = open_cache(process, findings);
		if (missed_)
			walk(process, findings);
		last_walk_ = monotonic_ns();
	}

	void follow_hook(Process &process, const HookHit &hit, Findings &findings) override
	{
		if (std::find(hooks_.begin(), hooks_.end(), hit.address) == hooks_.end() ||
		    !open_cache(process, findings))
			return;
		active_ = true;
		if (hit.address == link_class_) {
			if (open_interpreter(process))
				interpreted_->follow_link(process, hit.values[0], findings);
			return;
		}
		auto blob = cache_->blob_holding(process, hit.values[0]);
		if (!blob) {
			cache_->reload(process);
			blob = cache_->blob_holding(process, hit.values[0]);
		}
		if (blob)
			note(process, *blob, hit.address == set_code_ || hit.address == add_loop_,
			     findings);
	}

	void expire() override { missed_ = true; }

	Range territory() const override { return cache_ ? cache_->extent() : Range(); }

	void for_each(const Visitor &visit) const override
	{
		functions_.for_each(visit);
		if (interpreted_)
			interpreted_->for_each(visit);
	}

	// The child has none of the JVM's threads, so its code stays as it is.
	std::unique_ptr<Environment> fork(const Process &) const override
	{
		auto copy = std::make_unique<HotspotCode>(setup_);
		copy->functions_ = functions_;
		return copy;
	}

private:
	struct Known {
		uint64_t id;
		std::shared_ptr<const HotspotUnit> unit;
		uint64_t walk; // the last that saw it
	};

	template <typename Test>
	bool any_probe(const Test &test) const
	{
		return std::any_of(
			setup_->probed.begin(), setup_->probed.end(),
			[&](const ProbedName &name) { return may_name_java(name) && test(name); });
	}

	bool is_probed() const
	{
		return any_probe([](const ProbedName &) { return true; });
	}

	bool wants_exits() const
	{
		return any_probe([](const ProbedName &name) { return name.with_exits; });
	}

	// A recording's FrameReader finds the code of each sample for itself.
	bool is_watched() const { return is_probed() || !source_->layout.why_no_details.empty(); }

	// Returns the function's address, or zero if it cannot be hooked.
	uint64_t hook_function(const Process &process, std::string_view name, size_t argument)
	{
		const std::optional<uint64_t> address = address_of(*image_, name);
		const Term emit =
			Term::in_register(arch::ARGUMENT_REGISTERS[argument]).then(LWFP_OP_EMIT);

		if (!address || !setup_->add_hook(process, {*address, 0, emit}))
			return 0;
		hooks_.push_back(*address);
		return *address;
	}

	void hook(const Process &process)
	{
		if (!setup_->hooks || !is_probed())
			return;
		for (const std::string_view name : SET_CODE)
			set_code_ = set_code_ ? set_code_ : hook_function(process, name, 1);
		link_class_ = hook_function(process, LINK_CLASS, 0);
		if (wants_exits())
			add_loop_ = hook_function(process, ADD_LOOP, 1);
		const std::vector<Hook> hooks =
			set_code_ ? std::vector<Hook>() : load_hooks(*image_);
		loads_hooked_ = !hooks.empty();
		for (const Hook &hook : hooks) {
			hooks_.push_back(hook.address);
			loads_hooked_ &= setup_->add_hook(process, hook);
		}
		hooked_ = set_code_ && link_class_;
	}

	bool has_hook(const HotspotBlob &blob) const
	{
		return blob.method && (loads_hooked_ || (set_code_ && blob.entry) ||
				       (add_loop_ && blob.loop_entry));
	}

	bool open_interpreter(const Process &process)
	{
		const HotspotLayout &layout = source_->layout;
		if (interpreted_ || !is_probed() || !layout.why_no_details.empty())
			return interpreted_.has_value();
		if (auto code = InterpreterCode::read(process, layout))
			interpreted_.emplace(source_, std::move(*code), setup_->probed);
		return interpreted_.has_value();
	}

	void close(const Process &process, Findings &findings)
	{
		for (const uint64_t address : hooks_)
			setup_->remove_hook(process, address);
		for (const auto &[block, known] : known_)
			functions_.remove(known.unit, findings);
		if (interpreted_)
			interpreted_->for_each([&](const CodeRef &unit) {
				findings.changes.push_back({false, unit});
			});
		*this = HotspotCode(setup_);
	}

	bool open_cache(const Process &process, Findings &findings)
	{
		if (cache_ || !tables_)
			return cache_.has_value();
		const Result<HotspotLayout> layout = tables_->read(process);
		if (layout) {
			cache_.emplace(*layout);
			const CodeSource source{HotspotSource::KIND.data(),
						image_->source->path,
						nullptr,
						false,
						false,
						true};
			source_ = std::make_shared<HotspotSource>(HotspotSource{source, *layout});
		} else if (layout.error().code != EAGAIN) {
			findings.warnings.push_back(format(
				"cannot read the code cache of %s: %s; jcmd PID Compiler.perfmap names its samples",
				image_->source->path.c_str(), layout.error().message.c_str()));
			const CodeRef image = image_;
			close(process, findings);
			image_ = image;
		}
		return cache_.has_value();
	}

	// The hooks tell of new methods, but not of stubs, and not which method has died.
	void walk(const Process &process, Findings &findings)
	{
		const uint64_t start = monotonic_ns();
		const size_t before = findings.changes.size();
		const bool missed = std::exchange(missed_, false);
		walks_++;
		if (open_interpreter(process))
			interpreted_->scan(process, link_class_ != 0, findings);
		cache_->reload(process);
		for (const HotspotBlob &blob : cache_->blobs(process)) {
			if (missed || !has_hook(blob) || is_known(blob))
				note(process, blob, false, findings);
		}
		for (auto next = known_.begin(); next != known_.end();) {
			const auto known = next++;
			if (known->second.walk == walks_)
				continue;
			if (const auto blob = cache_->blob_in(process, known->first);
			    blob && is_known(*blob)) {
				note(process, *blob, false, findings);
			} else {
				functions_.remove(known->second.unit, findings);
				known_.erase(known);
			}
		}

		if (findings.changes.size() > before)
			findings.unseen_since = std::min(findings.unseen_since, last_walk_);
		const uint64_t took = monotonic_ns() - start;
		last_walk_ = start;
		next_walk_ = start + (hooked_ ? std::max(took * HOOKED_REST_FACTOR, MIN_HOOKED_REST)
					      : took * REST_FACTOR);
		active_ = false;
	}

	// The interpreter is made in a large blob, whose unused end is then given back.
	bool is_known(const HotspotBlob &blob) const
	{
		const auto known = known_.find(blob.block);
		return known != known_.end() && known->second.id == blob.id &&
		       known->second.unit->start == blob.start &&
		       known->second.unit->end == blob.end;
	}

	// A method that is no longer entered keeps its name for the frames that remain in it, and
	// its probes if they are to see those frames return.
	void note(const Process &process, const HotspotBlob &blob, bool held, Findings &findings)
	{
		const bool same = is_known(blob), with_exits = wants_exits();
		Known &known = known_[blob.block];
		known.walk = walks_;
		if (same && (with_exits || known.unit->callable == bool(blob.entry)))
			return;

		const uint64_t entry = blob.entry || !with_exits ? blob.entry : blob.loop_entry;
		auto unit = std::make_shared<HotspotUnit>();
		static_cast<CodeUnit &>(*unit) = {
			blob, source_, 0, same ? known.unit->name : cache_->name_of(process, blob)};
		unit->blob = blob;
		unit->entry = entry ? entry - blob.start : 0;
		unit->callable = entry;
		unit->held = held;
		if (known.unit)
			functions_.remove(known.unit, findings);
		known = {blob.id, unit, walks_};
		functions_.add(unit, findings);
		if (blob.method && interpreted_)
			interpreted_->follow_compiled(process, *unit, findings);
	}

	std::shared_ptr<const RuntimeSetup> setup_;
	CodeRef image_;
	std::shared_ptr<const HotspotSource> source_;
	std::optional<HotspotTables> tables_;
	std::optional<HotspotCache> cache_;
	GeneratedCode functions_;
	std::optional<InterpretedMethods> interpreted_;
	std::unordered_map<uint64_t, Known> known_; // by block
	std::vector<uint64_t> hooks_;
	uint64_t set_code_ = 0, add_loop_ = 0, link_class_ = 0; // those that are hooked
	bool loads_hooked_ = false;				// at the USDT probe
	bool hooked_ = false; // no probed method can come without notice
	bool missed_ = false; // methods may have come without a hook
	bool active_ = true;  // it has compiled since the last walk
	uint64_t walks_ = 0;
	uint64_t last_walk_ = UINT64_MAX;
	uint64_t next_walk_ = 0;
};

} // namespace

std::unique_ptr<Environment> follow_hotspot(std::shared_ptr<const RuntimeSetup> setup)
{
	return std::make_unique<HotspotCode>(std::move(setup));
}

} // namespace nee
