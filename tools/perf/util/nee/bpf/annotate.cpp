// SPDX-License-Identifier: GPL-2.0
/* perf annotate's listing of a BPF function: its JIT code, among its lines of source. */
#include <bpf/btf.h>
#include <cerrno>
#include <cinttypes>
#include <linux/bpf.h>
#include <map>
#include <memory>

#include "nee/arch/x86_64/instructions.hpp"
#include "nee/base/text.hpp"
#include "nee/bridge/annotation.h"

namespace nee {
namespace {

struct SourceLine {
	std::string text;
	int number;
};

template <typename Element>
const Element &element(uint64_t array, size_t index, size_t stride = sizeof(Element))
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's ABI has addresses as numbers.
	return *reinterpret_cast<const Element *>(array + index * stride);
}

// The functions' code is stored end to end.
std::string_view code_of(const bpf_prog_info &program, uint32_t function)
{
	std::string_view code(&element<char>(program.jited_prog_insns, 0), program.jited_prog_len);
	for (uint32_t index = 0; index < function; index++)
		code.remove_prefix(std::min<size_t>(
			element<uint32_t>(program.jited_func_lens, index), code.size()));
	return code.substr(0, element<uint32_t>(program.jited_func_lens, function));
}

// By the address of the first instruction.
std::map<uint64_t, SourceLine> source_of(const nee_bpf_function &function)
{
	const bpf_prog_info &program = *function.program;
	const std::unique_ptr<btf, decltype(&btf__free)> types(
		function.btf ? btf__new(function.btf, function.btf_size) : nullptr, btf__free);
	const uint32_t count =
		types ? std::min(program.nr_line_info, program.nr_jited_line_info) : 0;
	std::map<uint64_t, SourceLine> lines;

	for (uint32_t index = 0; index < count; index++) {
		const auto &line = element<bpf_line_info>(program.line_info, index,
							  program.line_info_rec_size);
		const char *text = btf__name_by_offset(types.get(), line.line_off);
		const char *file = btf__name_by_offset(types.get(), line.file_name_off);
		const int number = BPF_LINE_INFO_LINE_NUM(line.line_col);
		if (!text || !file || !number)
			continue;
		const auto address = element<uint64_t>(program.jited_line_info, index,
						       program.jited_line_info_rec_size);
		lines[address] = {printable(trim(text)) + " // " + printable(base_name(file)) +
					  format(":%d", number),
				  number};
	}
	return lines;
}

// perf takes a branch's operand as an offset into the function, and its name from <>.
std::string with_target(annotate_args *args, std::string_view instruction, uint64_t start,
			uint64_t size)
{
	std::string_view operand = instruction;
	const std::string mnemonic(take_word(operand));
	const auto offset = parse_number(trim(operand));
	if (!offset || *offset < size || !(mnemonic[0] == 'j' || starts_with(mnemonic, "call")))
		return std::string(instruction);

	const char *name = nee_annotation_symbol(args, start + *offset);
	return format("%s %" PRIx64, mnemonic.c_str(), start + *offset) +
	       (name ? " <" + printable(name) + ">" : "");
}

} // namespace
} // namespace nee

int nee_disassemble_bpf(annotate_args *args)
{
	using namespace nee;

	nee_bpf_function function;
	int error = nee_annotation_function(args, &function);
	if (error)
		return error;
	const uint64_t start = element<uint64_t>(function.program->jited_ksyms, function.index);
	const std::string_view code = code_of(*function.program, function.index);
	const std::map<uint64_t, SourceLine> source = source_of(function);
	if (code.empty())
		return ENODATA;

	std::string_view shown;
	for (uint64_t offset = 0; offset < code.size() && !error;) {
		const auto line = source.find(start + offset);
		if (line != source.end() && line->second.text != shown) {
			shown = line->second.text;
			error = nee_annotation_add_source(args, shown.data(), line->second.number);
		}
		const Result<Instruction> next =
			instruction_holding(code.substr(offset), offset, 0);
		const std::string text =
			next ? with_target(args, next->text, start, code.size()) : "(bad)";
		error = error ?: nee_annotation_add_instruction(args, text.c_str(), offset);
		offset += next ? next->size : 1;
	}
	return error;
}
