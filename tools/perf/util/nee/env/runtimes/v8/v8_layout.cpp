// SPDX-License-Identifier: GPL-2.0
/*
 * node exports much of V8's layout for debuggers, as constants named v8dbg_*. A field's
 * constant is named class_CLASS__FIELD__TYPE, and the TYPE is spelt anew in each release.
 * A few fields have no constant. Those are in a table by release, and a V8 that is not in
 * the table is not read: its objects would give names, and some of them would be wrong.
 */
#include "nee/env/runtimes/v8/v8_layout.hpp"

#include <map>

#include "nee/base/system.hpp"
#include "nee/base/text.hpp"
#include "nee/env/process_code.hpp"
#include "nee/env/read_values.hpp"

namespace nee {
namespace {

constexpr V8Layout::Release RELEASES[] = {
	{11, 3, 16, 24, 48, 44, 8, 12, 0}, // node 20
	{12, 4, 8, 16, 29, 52, 8, 12, 0},  // node 22
	{13, 6, 8, 16, 6, 52, 1, 8, 3},	   // node 24
};

constexpr const char *TAG_SYMBOL = "v8dbg_HeapObjectTag";

// node 20 exports no offset for these fields of a Code.
constexpr uint32_t NODE20_STREAM_HEADER = 16;
constexpr uint32_t NODE20_START = 40, NODE20_FLAGS = 48, NODE20_SIZE = 56;

class Constants {
public:
	Constants(const Process &process, const CodeUnit &image) : process_(process)
	{
		for_each_symbol(image, [&](const Symbol &symbol) {
			if (std::string_view name = symbol.name;
			    consume(name, "v8dbg_") || consume(name, "_ZN2v88internal7Version"))
				addresses_[name] = symbol.address;
		});
	}

	// The first whose name starts so. Zero if there is none.
	uint32_t operator()(std::string_view start) const
	{
		const auto found = addresses_.lower_bound(start);
		if (found == addresses_.end() || !starts_with(found->first, start))
			return 0;
		return value_at<uint32_t>(process_, found->second).value_or(0);
	}

private:
	const Process &process_;
	std::map<std::string_view, uint64_t> addresses_;
};

void read_code_layout(const Constants &constant, V8Layout &layout)
{
	layout.map_type = constant("class_Map__instance_type__");
	layout.bytecode_start = constant("class_BytecodeArray__data__");
	layout.types.stream = constant("type_InstructionStream__");
	layout.types.code = constant("type_Code__");
	layout.stream_header = constant("class_InstructionStream__instruction_start__");
	layout.code_start = constant("class_Code__instruction_start__");
	layout.code_size = constant("class_Code__instruction_size__");
	layout.code_flags = constant("class_Code__flags__");
	layout.kind_mask = constant("CodeKindFieldMask");
	layout.baseline_kind = constant("CodeKindBaseline");
	if (!layout.code_flags && layout.stream_header == NODE20_STREAM_HEADER) {
		layout.code_start = NODE20_START;
		layout.code_flags = NODE20_FLAGS;
		layout.code_size = NODE20_SIZE;
	}
	layout.knows_code = constant("TaggedSize") == sizeof(uint64_t) &&
			    !constant("CodeKindFieldShift") && layout.map_type &&
			    layout.bytecode_start && layout.types.code && layout.code_start &&
			    layout.code_size && layout.code_flags && layout.kind_mask &&
			    layout.baseline_kind;
}

// Returns whether none is missing.
bool read_function_layout(const Constants &constant, V8Layout &layout)
{
	bool whole = true;
	const auto need = [&](const char *name, const char *other = nullptr) {
		const uint32_t value = constant(name) || !other ? constant(name) : constant(other);
		whole &= value != 0;
		return value;
	};
	V8Layout::Types &types = layout.types;

	types.bytecode = need("type_BytecodeArray__");
	types.interpreter_data = need("type_InterpreterData__");
	types.shared = need("type_SharedFunctionInfo__");
	types.shared_wrapper = constant("type_SharedFunctionInfoWrapper__");
	types.scope_info = need("type_ScopeInfo__");
	types.script = need("type_Script__");
	types.debug_info = need("type_DebugInfo__");
	types.number = need("type_HeapNumber__");
	types.oddball = need("type_Oddball__");
	layout.closure_shared = need("class_JSFunction__shared__");
	layout.shared_scope = need("class_SharedFunctionInfo__name_or_scope_info__");
	layout.shared_script = need("class_SharedFunctionInfo__script_");
	layout.shared_parameters = need("class_SharedFunctionInfo__internal_formal_parameter_");
	layout.shared_flags = need("class_SharedFunctionInfo__flags__");
	layout.scope_first_slot = need("scopeinfo_idx_first_vars");
	layout.inlined_count = need("DeoptimizationDataInlinedFunctionCountIndex");
	layout.literals = need("DeoptimizationDataLiteralArrayIndex");
	layout.own_function = need("DeoptimizationDataSharedFunctionInfoIndex",
				   "DeoptimizationDataWrappedSharedFunctionInfoIndex");
	layout.inlining_positions = need("DeoptimizationDataInliningPositionsIndex");
	// The offsets of a loop's entry, in the bytecode and in the code, come just before that.
	layout.osr_offset = need("DeoptimizationDataOptimizationIdIndex") - 2;
	layout.undefined_kind = need("OddballUndefined");
	return whole;
}

CodeRef exporter_in(const ProcessCode &code)
{
	for (const CodeRef &image : code.images()) {
		if (V8Layout::is_in(*image))
			return image;
	}
	return nullptr;
}

} // namespace

bool V8Layout::is_in(const CodeUnit &file)
{
	// V8 maps its builtins a second time. That small copy of the file has no data.
	constexpr uint64_t MORE_THAN_BUILTINS = 8 << 20;
	return file.size() > MORE_THAN_BUILTINS && address_of(file, TAG_SYMBOL);
}

V8Layout::V8Layout(const ProcessCode &code) : V8Layout(code.process(), exporter_in(code)) {}

V8Layout::V8Layout(const Process &process, CodeRef exporter) : image(std::move(exporter))
{
	if (!image)
		return;
	const Constants constant(process, *image);
	const uint32_t major = constant("6major_E"), minor = constant("6minor_E");

	if (major)
		version = format("%u.%u.%u", major, minor, constant("6build_E"));
	read_code_layout(constant, *this);
	for (const Release &known : RELEASES) {
		if (known.major == major && known.minor == minor && knows_code &&
		    read_function_layout(constant, *this))
			release = &known;
	}
}

Status V8Layout::check() const
{
	if (release)
		return {};
	if (!image)
		return fail("this build of V8 exports no layout (v8dbg_*)");
	return fail("the layout of V8 %s in %s is not recognised; those of node 20, 22 and 24 are",
		    version.empty() ? "(of unknown version)" : version.c_str(),
		    image->source->path.c_str());
}

// node reads its flags before it starts a thread. Its memory may since have gone, by an exec or an
// exit that is yet to be seen.
bool has_v8_started(const Process &process, const CodeUnit &exporter)
{
	return threads_of(process.pid()).size() > 1 &&
	       value_at<uint32_t>(process, address_of(exporter, TAG_SYMBOL).value_or(0)) == 1;
}

} // namespace nee
