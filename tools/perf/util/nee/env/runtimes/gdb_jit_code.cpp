// SPDX-License-Identifier: GPL-2.0
/*
 * GDB's JIT interface. A runtime keeps a linked list of small ELF objects, headed by
 * __jit_debug_descriptor, and calls __jit_debug_register_code() after it adds or removes
 * one. With a hook on that function, each change is taken as it is made. Without one, the
 * descriptor is polled, and the whole list is read again when it has changed.
 */
#include "nee/env/runtimes/gdb_jit_code.hpp"

#include <algorithm>
#include <cinttypes>
#include <unordered_map>
#include <unordered_set>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/generated_code.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch.hpp"
#include "nee/image/function_copy.hpp"
#include "nee/image/jit_object.hpp"

namespace nee {
namespace {

constexpr size_t MAX_OBJECTS = 1000000;
constexpr uint64_t MAX_OBJECT_BYTES = 256 << 20;
constexpr uint64_t MAX_BYTES_PER_LOOK = 1 << 30;

enum Action {
	REGISTER = 1,
	UNREGISTER = 2
};

struct Descriptor {
	uint32_t version, action;
	uint64_t relevant, first;
};

struct Entry {
	uint64_t next, previous, object, size;
};

// One runtime's list. A process can have several.
class ObjectList {
public:
	ObjectList(CodeRef image, uint64_t descriptor, uint64_t hook)
		: image_(std::move(image)), descriptor_(descriptor), hook_(hook),
		  source_(std::make_shared<CodeSource>(
			  CodeSource{"gdb-jit", image_->source->path, nullptr, false, false, true}))
	{
	}

	const CodeRef &image() const { return image_; }
	uint64_t hook() const { return hook_; }
	const GeneratedCode &functions() const { return functions_; }
	void expire() { walk_due_ = true; }
	void renew_hook() { hook_due_ = true; }

	void refresh(Process &process, const RuntimeSetup &setup, Findings &findings)
	{
		if (std::exchange(hook_due_, false))
			hooked_ = hook_ && setup.add_hook(process, {hook_});
		const auto now = walk_due_ || !hooked_ ? read_descriptor(process) : std::nullopt;
		if (now && (walk_due_ || memcmp(&*now, &last_, sizeof(last_)))) {
			last_ = *now;
			walk(process, findings);
		}
		walk_due_ = false;
		functions_.drop_unmapped(process, findings);
	}

	void follow_change(Process &process, Findings &findings)
	{
		const auto now = read_descriptor(process);
		if (!now)
			return;
		budget_ = MAX_BYTES_PER_LOOK;
		if (now->action == UNREGISTER)
			remove(now->relevant, findings);
		else if (const auto entry = value_at<Entry>(process, now->relevant);
			 entry && now->action == REGISTER)
			add(process, now->relevant, *entry, true, findings);
		functions_.drop_unmapped(process, findings);
	}

	void clear(Findings &findings)
	{
		while (!objects_.empty())
			remove(objects_.begin()->first, findings);
	}

private:
	struct Object {
		Entry entry{};
		std::vector<CodeRef> functions;
	};

	// Nothing until the loader has mapped the image's data.
	std::optional<Descriptor> read_descriptor(const Process &process) const
	{
		const auto descriptor = value_at<Descriptor>(process, descriptor_);
		return descriptor && descriptor->version == 1 ? descriptor : std::nullopt;
	}

	void walk(const Process &process, Findings &findings)
	{
		std::unordered_set<uint64_t> seen;
		std::vector<std::pair<uint64_t, Entry>> entries;
		uint64_t next = last_.first;
		while (next && seen.size() < MAX_OBJECTS && seen.insert(next).second) {
			const auto entry = value_at<Entry>(process, next);
			if (!entry)
				break;
			entries.emplace_back(std::exchange(next, entry->next), *entry);
		}
		if (next)
			warn(next, "the list loops, is unreadable or has over a million entries",
			     findings);

		std::vector<uint64_t> gone;
		for (const auto &[address, object] : objects_) {
			if (!next && !seen.count(address))
				gone.push_back(address);
		}
		for (const uint64_t address : gone)
			remove(address, findings);
		// The newest is at the head.
		budget_ = MAX_BYTES_PER_LOOK;
		for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry)
			add(process, entry->first, entry->second, false, findings);
	}

	Result<std::vector<JitFunction>> read_object(const Process &process, const Entry &entry)
	{
		if (entry.size > std::min(budget_, MAX_OBJECT_BYTES))
			return fail("its %" PRIu64
				    " bytes pass the limit of 256 MiB, or 1 GiB in all",
				    entry.size);
		budget_ -= entry.size;
		// A wrong size should cost no memory.
		const Range object{entry.object, entry.object + entry.size};
		const bool is_there = value_at<char>(process, object.start) &&
				      value_at<char>(process, object.end - 1);
		std::string bytes = is_there ? process.read(object) : "";
		if (bytes.size() < entry.size)
			return fail("its object cannot be read");
		return functions_in_object(std::move(bytes));
	}

	void add(const Process &process, uint64_t address, const Entry &entry, bool held,
		 Findings &findings)
	{
		const auto known = objects_.find(address);
		if (known != objects_.end() && known->second.entry.object == entry.object &&
		    known->second.entry.size == entry.size)
			return;
		remove(address, findings);
		if (objects_.size() >= MAX_OBJECTS)
			return warn(address, "the list has over a million entries", findings);

		Object &object = objects_[address] = {entry, {}};
		Result<std::vector<JitFunction>> functions = read_object(process, entry);
		if (!functions)
			return warn(address, functions.error().message, findings);
		for (JitFunction &function : *functions) {
			CodeUnit unit{function, source_, 0, std::move(function.name)};
			unit.held = held;
			// Julia registers an object before it writes the code to its place.
			if (function.code.size() == unit.size() && !word_at(process, unit.start))
				unit.copy = FunctionCopy::keep({std::move(function.code)});
			const CodeRef added = std::make_shared<CodeUnit>(std::move(unit));
			if (functions_.add(added, findings))
				object.functions.push_back(added);
		}
	}

	void remove(uint64_t address, Findings &findings)
	{
		const auto object = objects_.extract(address);
		if (!object)
			return;
		for (const CodeRef &function : object.mapped().functions)
			functions_.remove(function, findings);
	}

	// Only the first bad entry is reported, as a damaged list can have a million.
	void warn(uint64_t entry, const std::string &cause, Findings &findings)
	{
		if (!std::exchange(warned_, true))
			findings.warnings.push_back(
				format("the GDB JIT list of %s, at entry %#" PRIx64 ": %s",
				       source_->path.c_str(), entry, cause.c_str()));
	}

	CodeRef image_;
	uint64_t descriptor_;
	uint64_t hook_; // or zero
	std::shared_ptr<const CodeSource> source_;
	GeneratedCode functions_;
	std::unordered_map<uint64_t, Object> objects_; // by the address of their entry
	Descriptor last_ = {};
	uint64_t budget_ = 0;
	bool hook_due_ = true;
	bool hooked_ = false;
	bool walk_due_ = true;
	bool warned_ = false;
};

bool has_own_format(const CodeUnit &image)
{
	for (const Runtime *runtime : known_runtimes()) {
		for (const std::string_view file : runtime->files()) {
			if (runtime->has_own_gdb_format() &&
			    is_file_named(image.source->path, file))
				return true;
		}
	}
	return false;
}

class GdbJitCode final : public Environment {
public:
	explicit GdbJitCode(std::shared_ptr<const RuntimeSetup> setup) : setup_(std::move(setup)) {}

	void refresh(Process &process, const Range &, Findings &findings) override
	{
		for (ObjectList &list : lists_)
			list.refresh(process, *setup_, findings);
	}

	void follow_image(Process &process, const CodeChange &image, Findings &findings) override
	{
		const auto known =
			std::find_if(lists_.begin(), lists_.end(),
				     [&](const auto &list) { return list.image() == image.unit; });
		if (known != lists_.end()) {
			setup_->remove_hook(process, known->hook());
			known->clear(findings);
			lists_.erase(known);
		}
		const auto descriptor = image.added
						? address_of(*image.unit, "__jit_debug_descriptor")
						: std::nullopt;
		if (!descriptor || has_own_format(*image.unit))
			return;
		const auto hook = address_of(*image.unit, "__jit_debug_register_code");
		lists_.emplace_back(image.unit, *descriptor, hook.value_or(0))
			.refresh(process, *setup_, findings);
	}

	// The dynamic linker may have paired one image's function with another's list.
	void follow_hook(Process &process, const HookHit &hit, Findings &findings) override
	{
		if (std::none_of(lists_.begin(), lists_.end(), [&](const ObjectList &list) {
			    return list.hook() == hit.address;
		    }))
			return;
		for (ObjectList &list : lists_)
			list.follow_change(process, findings);
	}

	void expire() override
	{
		for (ObjectList &list : lists_)
			list.expire();
	}

	void for_each(const Visitor &visit) const override
	{
		for (const ObjectList &list : lists_)
			list.functions().for_each(visit);
	}

	std::unique_ptr<Environment> fork(const Process &) const override
	{
		auto copy = std::make_unique<GdbJitCode>(*this);
		// The parent may have been hooked, or have changed a list, since it forked.
		for (ObjectList &list : copy->lists_)
			list.renew_hook();
		copy->expire();
		return copy;
	}

private:
	std::shared_ptr<const RuntimeSetup> setup_;
	std::vector<ObjectList> lists_;
};

} // namespace

std::unique_ptr<Environment> follow_gdb_jit(std::shared_ptr<const RuntimeSetup> setup)
{
	return std::make_unique<GdbJitCode>(std::move(setup));
}

} // namespace nee
