// SPDX-License-Identifier: GPL-2.0
#include "nee/record/profile/frame_namer.hpp"

#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/env/runtimes/runtime.hpp"
#include "nee/image/plain_names.hpp"
#include "nee/image/symbol_origin.hpp"

namespace nee {
namespace {

constexpr const char *UNKNOWN = "[unknown]";

std::string_view parent_of(std::string_view path)
{
	return path.substr(0, path.rfind('/'));
}

// Stored code is in NAME.code/HASH.KIND/FILE.
bool is_stored(std::string_view path)
{
	return ends_with(parent_of(parent_of(path)), ".code");
}

CodeKind kind_of_stored(std::string_view path)
{
	const std::string_view folder = base_name(parent_of(path));

	if (ends_with(folder, ".enclave"))
		return CodeKind::Enclave;
	if (ends_with(folder, ".file"))
		return CodeKind::Native;
	// The first release left the kind out, so the rest are taken for images.
	if (ends_with(folder, ".jit") || (!contains(folder, ".") && base_name(path) == "jit"))
		return CodeKind::Jit;
	return CodeKind::Image;
}

CodeKind kind_of(const nee_stack_frame &address)
{
	const std::string_view file = address.file ? address.file : "";

	// perf makes a file of each BPF program and trampoline, under its symbol's name.
	if (address.in_kernel)
		return starts_with(file, "bpf_") ? CodeKind::Bpf : CodeKind::Kernel;
	if (file.empty() ||
	    (address.function && std::string_view(address.function) == "[truncated]"))
		return CodeKind::Unknown;
	if (is_stored(file))
		return kind_of_stored(file);
	// perf's name for anonymous memory, and for what perf inject --jit writes.
	if (starts_with(file, "/tmp/perf-") && ends_with(file, ".map"))
		return address.function ? CodeKind::Jit : CodeKind::Unknown;
	return starts_with(base_name(file), "jitted-") ? CodeKind::Jit : CodeKind::Native;
}

// Without the symbol's version, and the suffix of a clone or a cold part.
std::string function_of(std::string_view symbol)
{
	using Role = SymbolOrigin::Role;

	symbol = symbol.substr(0, std::min(symbol.find("@@"), symbol.find(" [clone ")));
	const SymbolOrigin origin = origin_of(symbol);

	if (origin.role == Role::Clone || origin.role == Role::Tail || origin.role == Role::Cold)
		return origin.function;
	return std::string(symbol);
}

// bpf_prog_TAG_NAME has a tag that changes with the program's instructions.
std::string bpf_function_of(std::string_view symbol)
{
	constexpr size_t TAG_DIGITS = 16;
	std::string_view rest = symbol;

	if (consume(rest, "bpf_prog_") && rest.find('_') == TAG_DIGITS)
		return std::string(rest.substr(TAG_DIGITS + 1));
	return std::string(symbol);
}

std::string name_without_symbol(const std::string &binary)
{
	if (binary.empty())
		return UNKNOWN;
	return starts_with(binary, "[") ? binary : "[" + std::string(base_name(binary)) + "]";
}

std::string binary_of(const nee_stack_frame &address, CodeKind kind)
{
	if (!address.file || kind == CodeKind::Jit || kind == CodeKind::Unknown)
		return {};
	return std::string(is_stored(address.file) ? base_name(address.file) : address.file);
}

} // namespace

uint32_t FrameNamer::generated_frame(std::string_view symbol, const SourceFrame &place)
{
	const FunctionLabel label = runtime_of(symbol).label(symbol);
	ProfileFunction function{
		label.name.empty() ? "(anonymous)" : label.name, {}, label.file, label.first_line};

	// Such as Python's <lambda>.
	function.anonymous = !label.file.empty() && contains("(<", function.name.substr(0, 1));
	if (function.anonymous)
		function.name += " " + source_place(base_name(label.file), label.first_line);

	ProfileFrame frame{functions_.of(function), label.file,
			   label.line ? label.line : label.first_line,
			   label.interpreted ? CodeKind::Interpreted : CodeKind::Jit,
			   label.inlined || place.inlined};

	if (place.file && place.line) {
		frame.file = place.file;
		frame.line = place.line;
	}
	return frames_.of(frame);
}

std::vector<uint32_t> FrameNamer::describe(const nee_stack_frame &address)
{
	const CodeKind kind = kind_of(address);
	const std::string binary = binary_of(address, kind);

	if (!address.function) {
		if (!address.in_kernel && kind != CodeKind::Unknown && *address.file == '/')
			unnamed_files_.insert(address.file);
		return {frames_.of(
			{functions_.of({name_without_symbol(binary), binary}), {}, 0, kind})};
	}
	SourceFrames *source =
		address.file && !address.in_kernel ? sources_.find(address.debug_file) : nullptr;
	std::vector<SourceFrame> places;
	std::vector<uint32_t> frames;

	if (source)
		places = source->at(address.address, SourceFrames::Lines::Read);
	if (places.empty())
		places.emplace_back();
	for (auto place = places.rbegin(); place != places.rend(); ++place) {
		const std::string symbol =
			place->inlined ? demangle(place->inlined) : address.function;

		if (kind == CodeKind::Jit) {
			frames.push_back(generated_frame(symbol, *place));
			continue;
		}
		const std::string name =
			kind == CodeKind::Bpf ? bpf_function_of(symbol) : function_of(symbol);

		frames.push_back(
			frames_.of({functions_.of({name, binary}), place->file ? place->file : "",
				    place->line, kind, place->inlined != nullptr}));
	}
	return frames;
}

const std::vector<uint32_t> &FrameNamer::frames_at(const nee_stack_frame &address)
{
	const char *symbol = address.function ? address.function : "";
	Known &known =
		addresses_[address.file][address.function ? address.address : address.in_kernel];

	// An address is reused when a BPF program is unloaded.
	if (known.frames.empty() || known.symbol != symbol)
		known = {symbol, describe(address)};
	return known.frames;
}

void FrameNamer::fill(Profile &profile) const
{
	std::set<std::string_view> missing;

	profile.functions = functions_.keys();
	profile.frames = frames_.keys();
	for (const std::string &file : unnamed_files_) {
		if (is_stored(file) && access(file.c_str(), R_OK))
			missing.insert(base_name(parent_of(parent_of(file))));
	}
	for (const std::string_view folder : missing)
		profile.warnings.push_back("some code has no names, since the folder " +
					   std::string(folder) + " is not beside the recording");
}

} // namespace nee
