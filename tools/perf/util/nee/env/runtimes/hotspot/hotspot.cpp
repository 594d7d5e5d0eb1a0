// SPDX-License-Identifier: GPL-2.0
/*
 * HotSpot, the JVM of OpenJDK. It publishes nothing as it runs, but describes its own
 * structures to debuggers, so its code cache and its flags are read from its memory.
 */
#include <algorithm>

#include "nee/arch/x86_64/registers.hpp"
#include "nee/base/text.hpp"
#include "nee/env/read_values.hpp"
#include "nee/env/runtimes/hotspot/compiled_callers.hpp"
#include "nee/env/runtimes/hotspot/compiled_exits.hpp"
#include "nee/env/runtimes/hotspot/hotspot_code.hpp"
#include "nee/env/runtimes/hotspot/hotspot_flags.hpp"
#include "nee/env/runtimes/hotspot/hotspot_frames.hpp"
#include "nee/env/runtimes/hotspot/hotspot_windows.hpp"
#include "nee/env/runtimes/hotspot/interpreter_code.hpp"
#include "nee/env/runtimes/hotspot/java_values.hpp"
#include "nee/env/runtimes/known_runtimes.hpp"
#include "nee/env/runtimes/launch_settings.hpp"
#include "nee/expr/statements.hpp"
#include "nee/expr/term.hpp"

namespace nee {
namespace {

constexpr size_t NOWHERE = std::string_view::npos;
constexpr size_t FULL_NAME = 2; // among the plain names: "org.demo.Hot.hot"
constexpr uint64_t MAX_ACCESSOR_BYTES = 6;
constexpr uint32_t STACK_BYTES = 32 << 10;
constexpr size_t MAX_CALLERS_NAMED = 3;
constexpr uint64_t NO_USER_ADDRESS = 1ULL << 63;

// Nothing unless the cache still holds that version of the method.
std::optional<HotspotBlob> find_again(const Process &process, const HotspotUnit &unit)
{
	HotspotCache cache(unit.layout());
	cache.reload(process);
	const auto blob = cache.blob_holding(process, unit.start);
	return blob && blob->id == unit.blob.id && blob->method == unit.method() ? blob
										 : std::nullopt;
}

// A flag that cannot be read, as when the JVM has exited, may have been on.
bool may_be_on(const Process &process, uint64_t flag)
{
	return value_at<uint8_t>(process, flag) != 0;
}

bool may_be_inlined(const ProcessCode &code, const HotspotLayout &layout, const JavaMethod &method,
		    const std::string &name)
{
	const Process &process = code.process();
	const auto &settings = code.cached<LaunchSettings>();
	if (method.is_native() || !may_be_on(process, layout.use_compiler))
		return false;
	if (has_compile_command(settings, "inline", name))
		return true;
	if (has_compile_command(settings, "dontinline", name))
		return false;
	// Even with -XX:-Inline, the server compiler inlines getters and setters.
	if (!may_be_on(process, layout.inline_methods))
		return method.bytecode.size() <= MAX_ACCESSOR_BYTES;
	// The JDK's own methods can ask to be inlined at any size.
	return starts_with(name, "java.") || starts_with(name, "jdk.") ||
	       starts_with(name, "sun.") || !layout.largest_inlined ||
	       method.bytecode.size() <= word_at(process, layout.largest_inlined);
}

Caveat inlining_caveat(const ProcessCode &code, const JavaMethod &method, const std::string &name)
{
	const auto [callers, certain] = code.cached<CompiledCallers>().of(code.process(), method);
	std::string cause = certain	      ? "HotSpot has inlined it"
			    : callers.empty() ? "HotSpot may inline it"
					      : "HotSpot may have inlined it";
	size_t named = 0;
	for (auto caller = callers.begin(); caller != callers.end() && named < MAX_CALLERS_NAMED;
	     ++caller)
		cause.append(named++ ? ", " : " into ").append(printable(*caller));
	if (callers.size() > named)
		cause += " and others";
	return {cause,
		"for an exact count have perf nee launch the JVM, or pass it -XX:CompileCommand=dontinline," +
			std::string(name).replace(name.rfind('.'), 1, "::")};
}

Term in_frame(int64_t offset)
{
	Term word = Term::in_register(arch::FRAME_POINTER).load(offset, sizeof(uint64_t));
	word.back().reserved = ALWAYS_READABLE;
	return word;
}

// Where the stack pointer would have been if the call had entered compiled code, which is also
// where it is if compiled code takes the call over, or has handed it back.
Expression interpreted_stack_position()
{
	constexpr uint64_t STACK_ALIGNMENT = 16;
	return (in_frame(CALLERS_STACK_POINTER) & -STACK_ALIGNMENT) - sizeof(uint64_t);
}

Expression is_one_of(const Term &method, const InterpreterSites &sites)
{
	Term test = method.is(sites.methods.front());
	for (size_t index = 1; index < sites.methods.size(); index++)
		test = test || method.is(sites.methods[index]);
	return test;
}

Error no_room()
{
	return {"the interpreter has no room for another method of this probe; give it an event of its own"};
}

class Hotspot final : public Runtime {
public:
	// "int org.demo.Hot.hot(int, int)"
	bool recognises(std::string_view name) const override
	{
		const std::string_view head = name.substr(0, name.find('('));
		const size_t space = head.find(' ');
		return ends_with(name, ")") && space != NOWHERE &&
		       head.find('.', space) != NOWHERE && !contains(head, "::");
	}

	std::vector<std::string_view> files() const override { return {"libjvm"}; }
	bool follows_c_abi() const override { return false; }

	std::unique_ptr<Environment>
	follow(const std::shared_ptr<const RuntimeSetup> &setup) const override
	{
		return follow_hotspot(setup);
	}

	void prepare(Launch &launch) const override { prepare_hotspot(launch); }

	std::string how_to_publish(const ProcessCode &) const override
	{
		return "this JVM names its code only when you run jcmd PID Compiler.perfmap";
	}

	Result<bool> is_alive(const ProcessCode &code, const CodeUnit &function) const override
	{
		const HotspotUnit *unit = HotspotUnit::of(function);
		if (unit && unit->java)
			return JavaMethods(code.process(), unit->layout())
				.is_unchanged(*unit->java);
		if (unit) {
			const std::optional<HotspotBlob> blob = find_again(code.process(), *unit);
			return blob && blob->entry == unit->blob.entry;
		}
		if (is_in(code.process()))
			return fail(
				"this JVM's code cache cannot be read, and its own list has dead methods and entries that calls skip");
		return true;
	}

	// Every probed method has an interpreted unit, which speaks for it, if the layout is known.
	Caveats caveats(const ProcessCode &code, const CodeUnit &function, bool) const override
	{
		const HotspotUnit *unit = HotspotUnit::of(function);
		if (unit && !unit->layout().why_no_details.empty())
			return {{"calls that HotSpot interprets or inlines are left out: " +
					 unit->layout().why_no_details,
				 {}}};
		if (!unit || !unit->java)
			return {};
		const std::string name = plain_names(function.name)[FULL_NAME];
		Caveats caveats{};
		if (may_be_inlined(code, unit->layout(), *unit->java, name))
			caveats.push_back(inlining_caveat(code, *unit->java, name));
		if (unit->java->intrinsic)
			caveats.push_back(
				{"HotSpot replaces calls of " + name + " with an intrinsic", {}});
		return caveats;
	}

	Caveats caveats_at_death(const ProcessCode &code, const CodeUnit &function) const override
	{
		const Process &process = code.process();
		const HotspotUnit *unit = HotspotUnit::of(function);
		// Nothing can be read once the JVM has exited.
		if (!unit || !word_at(process, unit->layout().heaps))
			return {};
		if (unit->java && unit->sites->methods.size() > 1)
			return {{"a class was unloaded, and another's method may have been counted in its place",
				 {}}};
		const bool concurrent =
			value_at<uint8_t>(process, unit->layout().z_collector) == 1 ||
			value_at<uint8_t>(process, unit->layout().shenandoah_collector) == 1;
		if (!unit->java && concurrent && !find_again(process, *unit))
			return {{"the collector unloaded its code, and a call that was turned back then counts twice",
				 {}}};
		return {};
	}

	bool keeps_frame_pointers(const ProcessCode &code, const CodeUnit &function) const override
	{
		const HotspotUnit *unit = HotspotUnit::of(function);
		return unit && value_at<uint8_t>(code.process(),
						 unit->layout().preserve_frame_pointer) == 1;
	}

	std::shared_ptr<FrameReader> read_frames(const CodeRef &image) const override
	{
		return read_hotspot_frames(*image);
	}

	bool throws_by_tail_calls() const override { return true; }
	uint32_t stack_bytes() const override { return STACK_BYTES; }

	// The JDK's own tools all link libjli. Others, such as mvn and gradlew, are scripts.
	bool may_be_started_by(std::string_view, std::string_view head) const override
	{
		if (!starts_with(head, "#!"))
			return contains(head, "libjli.so");
		return contains(head, "JAVA_HOME") || contains(head, "java ") ||
		       contains(head, "/java");
	}

	FunctionLabel label(std::string_view name) const override
	{
		return {plain_names(name)[FULL_NAME]};
	}

	Names plain_names(std::string_view name) const override
	{
		name.remove_prefix(name.find(' ') + 1);
		const std::string_view method = name.substr(0, name.find('('));
		const size_t dot = method.rfind('.');
		const size_t type = dot ? method.rfind('.', dot - 1) + 1 : 0;
		return {std::string(name), std::string(name.substr(type)), std::string(method),
			std::string(method.substr(type))};
	}

	// A loop is taken over by compiled code, and deoptimisation hands a call back. The name
	// will do for all versions, and unlike the Method's address it never comes to mean another.
	uint64_t call_owner(const CodeUnit &function) const override
	{
		return HotspotUnit::of(function)
			       ? std::hash<std::string>()(function.name) | NO_USER_ADDRESS
			       : 0;
	}

	Result<CallEntry> entry(const ProcessCode &code, const CodeUnit &function) const override
	{
		const HotspotUnit *unit = HotspotUnit::of(function);
		if (!unit)
			return Runtime::entry(code, function);
		if (!unit->java)
			return unit->blob.entry ? hotspot_entry(code.process(), function)
						: CallEntry();
		if (!unit->sites->entry)
			return no_room();
		return CallEntry{unit->sites->entry, interpreted_stack_position(),
				 is_one_of(Term::in_register(PERF_REG_X86_BX), *unit->sites)};
	}

	Result<Exits> exits(const ProcessCode &code, const CodeUnit &function) const override
	{
		const HotspotUnit *unit = HotspotUnit::of(function);
		if (!unit || !unit->java) {
			const auto found =
				unit ? compiled_exits(code.process(), *unit) : std::nullopt;
			return found ? *found : Runtime::exits(code, function);
		}
		if (!unit->sites->exit)
			return no_room();
		const Expression is_own = is_one_of(in_frame(FRAMES_METHOD), *unit->sites);
		Exits exits{{{unit->sites->exit, Exit::Kind::Return, StackLevel::Same, is_own}},
			    {},
			    interpreted_stack_position()};
		// Compiled code leaves with an exception by a jump, which is taken for a tail call.
		if (unit->sites->unwind)
			exits.list.push_back({unit->sites->unwind, Exit::Kind::TailCall,
					      StackLevel::Same, is_own});
		return exits;
	}

	Operands parameters(const ProcessCode &code, const CodeUnit &function,
			    uint64_t site) const override
	{
		const HotspotUnit *unit = HotspotUnit::of(function);
		const Result<CallEntry> found = entry(code, function);
		if (!unit || !found)
			return {};
		// NAME+0 is the verified entry itself.
		return java_parameters(code.process(), *unit,
				       site == found->address ? *found : CallEntry{site});
	}

	Operands result(const ProcessCode &code, const CodeUnit &function, uint64_t) const override
	{
		const HotspotUnit *unit = HotspotUnit::of(function);
		return unit ? java_result(code.process(), *unit) : Operands();
	}

	std::shared_ptr<const WindowFinder>
	windows(const ProcessCode &code, const CodeUnit &function,
		const std::vector<uint64_t> &sites) const override
	{
		return HotspotUnit::of(function) ? hotspot_windows(code.process(), function, sites,
								   !function.has_own_code)
						 : Runtime::windows(code, function, sites);
	}
};

} // namespace

const Runtime &hotspot_runtime()
{
	static const Hotspot runtime;
	return runtime;
}

} // namespace nee
