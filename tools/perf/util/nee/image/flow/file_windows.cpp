// SPDX-License-Identifier: GPL-2.0
/*
 * The survey knows how control moves through a file. This adds what its instructions do not
 * show: code that something patches, copies or recognises by its address, and Go's scheduler.
 */
#include "nee/image/flow/file_windows.hpp"

#include <algorithm>
#include <cerrno>
#include <map>

#include "nee/arch/x86_64/enclave_abi.hpp"
#include "nee/base/text.hpp"
#include "nee/image/elf_sections.hpp"
#include "nee/image/flow/breakpoint_places.hpp"
#include "nee/image/flow/copied_code.hpp"
#include "nee/image/flow/entries.hpp"
#include "nee/image/flow/go_stack_room.hpp"
#include "nee/image/flow/slots.hpp"
#include "nee/image/flow/uprobe_places.hpp"
#include "nee/image/flow/window_search.hpp"
#include "nee/image/go_functions.hpp"

namespace nee {
namespace {

constexpr uint64_t MAX_TEXT_BYTES = 2ULL << 30;
constexpr uint64_t BYTES_BEFORE_SPARE = 64;

// Functions that must stay as they are, by the start of their names.
constexpr std::string_view PINNED_FUNCTIONS[] = {
	// V8 copies its builtins to the side of the code that it generates.
	"Builtins_", "v8_Default_embedded_blob_",
	// NativeAOT knows its write barriers by address.
	"RhpAssignRef", "RhpCheckedAssignRef", "RhpByRefAssignRef",
	// A thread is cancelled only if the signal finds it in these, in glibc and in musl.
	"__syscall_cancel_arch", "__syscall_cp_asm", "__cp_begin",
	// Older glibc unwinds from any instruction between these, and a stub has no unwind rules.
	"__pthread_enable_asynccancel", "__pthread_disable_asynccancel",
	"__libc_enable_asynccancel", "__libc_disable_asynccancel",
	"__GI___pthread_enable_asynccancel", "__GI___pthread_disable_asynccancel"};

// These turn faults at addresses that they know into exceptions, or resume elsewhere.
constexpr std::string_view FILES_THAT_HANDLE_FAULTS[] = {"libjvm.", "libcoreclr.", "libmono"};

template <size_t COUNT>
bool starts_with_any(std::string_view name, const std::string_view (&prefixes)[COUNT])
{
	return std::any_of(prefixes, prefixes + COUNT,
			   [&](std::string_view prefix) { return starts_with(name, prefix); });
}

Status check_unpatched(const std::vector<Section> &sections)
{
	for (const Section &section : sections) {
		if (section.name == "xray_instr_map" || section.name == "__jump_table")
			return fail("its file patches its own code");
		GElf_Dyn entry;
		for (int index = 0;
		     section.sh_type == SHT_DYNAMIC && gelf_getdyn(section.data(), index, &entry);
		     index++) {
			if (entry.d_tag == DT_TEXTREL ||
			    (entry.d_tag == DT_FLAGS && entry.d_un.d_val & DF_TEXTREL))
				return fail("its file has text relocations");
		}
	}
	return {};
}

// With -fnon-call-exceptions, and in Ada and gccgo, a signal handler throws from the instruction
// that faulted, which must then have unwind rules. A file does not say that it was built so.
bool may_throw_from_faults(const ElfImage &elf)
{
	bool handles = false, throws = false, always = false;
	const auto note = [&](std::string_view name) {
		handles |= name == "sigaction" || name == "signal" || name == "__sysv_signal";
		throws |= name == "__cxa_throw";
		always |= name == "__gnat_personality_v0" || name == "__gccgo_personality_v0";
	};
	for_each_slot(elf, [&](const Slot &slot) { note(slot.name); });
	for (const Symbol &symbol : elf.symbols())
		note(symbol.name);
	return always || (handles && throws);
}

class FileSurvey {
public:
	explicit FileSurvey(std::shared_ptr<const ElfImage> elf) : elf_(std::move(elf)) {}

	Result<JumpWindow> find(uint64_t site, WindowRules rules, const WindowLimits &limits,
				Loader loader)
	{
		if (!prepared_)
			prepared_ = prepare();
		NEE_CHECK(*prepared_);
		const std::optional<CodePart> part = map_->part_at(site);
		if (!part)
			return fail("it is in no known function");
		if (copied_->holds(*part, site))
			return Error{"its program copies or reads that code", ETXTBSY};
		if (limits.may_copy_code && copied_->could_be_copied(*part, *survey_))
			return Error{"its program may copy that code into its writable, "
				     "executable memory",
				     ETXTBSY};
		if (starts_with_any(part->name, PINNED_FUNCTIONS) ||
		    arch::is_signal_return(elf_->bytes_at({site, part->end})))
			return fail("its runtime copies it, patches it or goes by its address");

		rules.entry = part->start;
		rules.spares_first = true;
		rules.moves_faults &= !handles_faults_ || limits.expects_no_fault;
		// The kernel puts uprobes only in a file's own pages.
		if (loader == Loader::System) {
			uprobe_places_->add_function(*part);
			rules.uprobes = &*uprobe_places_;
			rules.uprobes_anywhere = !limits.may_span;
		}
		if (loader == Loader::System && limits.may_span && limits.stays_under_debugger)
			rules.breakpoints = breakpoint_places_near(*elf_, site);
		rules.moves_calls = true;
		const GoFunctions *go = elf_->go_functions();
		// Go takes padding for part of the function before it, and dies for want of its
		// tables.
		rules.relays = !go;
		if (const GoFunction *function = go ? go->holding(site) : nullptr)
			return find_in_go(*function, site, rules, limits);
		return search_window(*survey_, site, rules, limits);
	}

	// The code by which threads enter and leave runs on no stack of its own, and runtimes
	// tell what state a thread is in by its address there.
	Result<JumpWindow> find_in_enclave(uint64_t site, const WindowRules &rules,
					   const WindowLimits &limits)
	{
		JumpWindow window = NEE_TRY(find(site, rules, limits, Loader::Enclave));
		const CodePart part = *map_->part_at(site);
		GElf_Ehdr header = {};
		gelf_getehdr(elf_->handle(), &header);
		if (part.holds(header.e_entry) || contains(elf_->bytes_at(part), arch::ENCLU))
			return fail("its function enters or leaves the enclave");
		const Range spare = spare_bytes_after(site);
		window.spare = {spare.start + rules.bias, spare.end + rules.bias};
		window.before_spare =
			elf_->bytes_at({spare.start - BYTES_BEFORE_SPARE, spare.start});
		return window;
	}

private:
	Range spare_bytes_after(uint64_t site) const
	{
		Range spare;
		for (const Segment &segment : elf_->segments()) {
			const uint64_t end = segment.address + segment.memory_size;
			if (site >= segment.address && site < end)
				spare = {end, (end + PAGE_BYTES - 1) & -PAGE_BYTES};
		}
		for (const Segment &segment : elf_->segments()) {
			if (spare.holds(segment.address))
				spare.end = segment.address;
		}
		return spare;
	}

	Status prepare()
	{
		const std::vector<Section> sections = sections_of(elf_->handle());
		NEE_CHECK(check_unpatched(sections));
		Range text{UINT64_MAX, 0};
		for (const Range &code : elf_->code_ranges())
			text = {std::min(text.start, code.start), std::max(text.end, code.end)};
		if (text.start >= text.end || text.size() > MAX_TEXT_BYTES)
			return fail("its file's code is spread over more than 2 GiB");

		map_ = map_image(*elf_);
		const auto view = [this](const Range &range) { return elf_->bytes_at(range); };
		auto references = NEE_TRY(references_in(*elf_, text));
		copied_.emplace(*elf_, *map_, std::move(references.uses));
		survey_ = NEE_TRY(CodeSurvey::create(*map_, view, text, std::move(references)));
		for (const Range &range : copied_->labelled())
			survey_->mark(range, CodeSurvey::PINNED);
		for (const Section &section : sections) {
			if (section.name == "__rseq_cs" || section.name == "__rseq_table")
				pin_restartable_sequences(section.range());
		}
		handles_faults_ =
			starts_with_any(base_name(elf_->path()), FILES_THAT_HANDLE_FAULTS) ||
			may_throw_from_faults(*elf_);
		uprobe_places_.emplace(elf_, *survey_, text);
		return {};
	}

	// The kernel restarts one only if it interrupts a thread between its two addresses.
	void pin_restartable_sequences(const Range &table)
	{
		// In struct rseq_cs.
		constexpr uint64_t SIZE = 32, START = 8, LENGTH = 16, ABORT = 24,
				   SIGNATURE_BYTES = 4;
		for (uint64_t at = table.start; at + SIZE <= table.end; at += SIZE) {
			const std::optional<uint64_t> start = map_->pointer_at(at + START);
			if (!start)
				return;
			const uint64_t length = map_->pointer_at(at + LENGTH).value_or(0);
			const uint64_t abort = map_->pointer_at(at + ABORT).value_or(0);
			survey_->mark({*start, *start + std::min(length, MAX_FUNCTION_BYTES)},
				      CodeSurvey::PINNED);
			survey_->mark({abort - SIGNATURE_BYTES, abort}, CodeSurvey::PINNED);
		}
	}

	Result<JumpWindow> find_in_go(const GoFunction &function, uint64_t site, WindowRules rules,
				      const WindowLimits &limits)
	{
		// The runtime makes up return addresses in its assembly, and switches stacks there.
		if (function.assembly)
			return fail("it is in Go's assembly");
		const Range checked = checked_part(function);
		const uint32_t room =
			checked.holds(site) ? GO_STACK_RESERVE : room_without_check(function);
		if (!room)
			return fail(
				"Go's runtime may run it with no goroutine, or no stack to spare");
		if (checked.size() && site >= checked.start) {
			rules.entry = checked.start;
			rules.spares_first = false;
		}
		rules.moves_faults = rules.moves_calls = false;
		rules.parks_anywhere = limits.has_run;
		auto window = NEE_TRY(search_window(*survey_, site, rules, limits));
		window.stack_room = room;
		return window;
	}

	uint32_t room_without_check(const GoFunction &function)
	{
		if (!go_room_)
			go_room_.emplace(*elf_);
		return go_room_->without_check(function);
	}

	// From after its stack check to the block, at its end, that asks for more stack.
	Range checked_part(const GoFunction &function) const
	{
		const std::optional<uint64_t> past = past_stack_check(*map_, function);
		for (uint64_t at = function.start; past && at < *past;) {
			const arch::Encoding instruction = survey_->instruction_at(at);
			if (!instruction)
				break;
			if (instruction.relative)
				return {*past, std::max(*past, instruction.target(at))};
			at += instruction.size;
		}
		return {};
	}

	const std::shared_ptr<const ElfImage> elf_;
	std::optional<Status> prepared_;
	std::unique_ptr<CodeMap> map_;
	std::unique_ptr<CodeSurvey> survey_;
	std::optional<CopiedCode> copied_;
	std::optional<GoStackRoom> go_room_;
	bool handles_faults_ = false;
	std::optional<UprobePlaces> uprobe_places_;
};

class FileWindows final : public WindowFinder {
public:
	FileWindows(std::shared_ptr<FileSurvey> file, uint64_t bias, Loader loader)
		: file_(std::move(file)), loader_(loader)
	{
		rules_.bias = bias;
		rules_.moves_faults =
			loader == Loader::System || loader == Loader::ProgramWithoutHandlers;
	}

	Result<JumpWindow> find(uint64_t site, const WindowLimits &limits) const override
	{
		if (loader_ != Loader::Enclave)
			return file_->find(site - rules_.bias, rules_, limits, loader_);
		return file_->find_in_enclave(site - rules_.bias, rules_, limits);
	}

private:
	std::shared_ptr<FileSurvey> file_;
	Loader loader_;
	WindowRules rules_;
};

} // namespace

std::shared_ptr<const WindowFinder> windows_in_file(const std::shared_ptr<const ElfImage> &elf,
						    uint64_t bias, Loader loader)
{
	static std::map<const ElfImage *, std::weak_ptr<FileSurvey>> surveys;
	std::shared_ptr<FileSurvey> file = surveys[elf.get()].lock();
	if (!file)
		surveys[elf.get()] = file = std::make_shared<FileSurvey>(elf);
	return std::make_shared<FileWindows>(std::move(file), bias, loader);
}

} // namespace nee
