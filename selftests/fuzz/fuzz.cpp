// SPDX-License-Identifier: GPL-2.0
#include "fuzz.hpp"

#include <asm/perf_regs.h>
#include <sys/mman.h>
#include <unistd.h>

#include "nee/base/text.hpp"
#include "nee/image/usdt/usdt_arguments.hpp"

namespace nee {
namespace {

// How many values an instruction takes.
int check_instruction(const lwfp_filter_insn &insn)
{
	const uint64_t imm = insn.imm;
	switch (insn.op) {
	case LWFP_OP_CONST:
		return 0;
	case LWFP_OP_REG:
		assert(imm <= PERF_REG_X86_FLAGS ||
		       (imm >= PERF_REG_X86_R8 && imm <= PERF_REG_X86_R15));
		return 0;
	case LWFP_OP_VECTOR:
		assert(imm < 16);
		return 0;
	case LWFP_OP_SEGMENT:
		assert(imm < 2);
		return 0;
	case LWFP_OP_ZEXT:
	case LWFP_OP_SEXT:
		assert(imm == 8 || imm == 16 || imm == 32);
		return 1;
	case LWFP_OP_LOAD:
		assert(imm == 1 || imm == 2 || imm == 4 || imm == 8);
		return 1;
	case LWFP_OP_EMIT_STRING:
	case LWFP_OP_EMIT_BYTES:
		assert(imm && imm < LWFP_MAX_HIT_SIZE);
		return insn.op == LWFP_OP_EMIT_BYTES ? 2 : 1;
	default:
		assert(!imm);
		return insn.op >= LWFP_OP_ADD && insn.op <= LWFP_OP_SGE ? 2 : 1;
	}
}

int values_left(const Expression &code)
{
	int depth = 0;
	assert(code.size() <= LWFP_FILTER_MAX_INSNS);
	for (const lwfp_filter_insn &insn : code) {
		depth -= check_instruction(insn);
		assert(insn.op >= LWFP_OP_REQUIRE ? depth == 0 : depth >= 0);
		depth += insn.op < LWFP_OP_REQUIRE;
		assert(depth <= LWFP_FILTER_MAX_DEPTH);
	}
	return depth;
}

Operands make_samples()
{
	Operands operands = compile_usdt_arguments(
		"-4@%edi 8@8(%rax,%rbx,4) 1@%ah 8f@%xmm1 3@%rsi 8@%rdx 8@%rcx 8@%rax", nullptr);
	operands[5].name = "text";
	operands[5].type = {ValueType::Kind::String, 100, {}};
	operands[6].name = "slice.bytes";
	operands[6].type = {ValueType::Kind::Bytes, 100, {}};
	operands[6].code.push_back({LWFP_OP_CONST, 0, 5});
	operands[7].name = "retval";
	return operands;
}

} // namespace

void check_expression(const Expression &code)
{
	assert(values_left(code) == 1);
}

void assert_statements(const Expression &code)
{
	assert(values_left(code) == 0);
}

void check_error(const Error &error)
{
	const std::string shown = printable(error.message);
	assert(!shown.empty() && shown.find_first_of("\n\r\033") == std::string::npos);
}

const Operands &sample_operands()
{
	static const Operands OPERANDS = make_samples();
	return OPERANDS;
}

Process process_holding(std::string_view bytes)
{
	static std::string_view memory;
	static const Process SELF =
		*Process::open(getpid(), [](pid_t, uint64_t address, void *buffer, size_t size) {
			const uint64_t offset = address - MEMORY_BASE;
			return offset < memory.size()
				       ? memory.copy(static_cast<char *>(buffer), size, offset)
				       : 0;
		});
	memory = bytes;
	return SELF;
}

Fd new_file()
{
	return Fd(memfd_create("input", 0));
}

void append(const Fd &file, std::string_view bytes)
{
	const ssize_t written = write(file.get(), bytes.data(), bytes.size());
	assert(written == ssize_t(bytes.size()));
}

} // namespace nee

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
	nee::fuzz({data, size});
	return 0;
}
