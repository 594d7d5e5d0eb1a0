/* SPDX-License-Identifier: GPL-2.0 */
/* Operands and conditions, for the code that decodes and emulates. */
#ifndef _X86_KERNEL_LWFP_INSN_H
#define _X86_KERNEL_LWFP_INSN_H

#include <asm/insn.h>
#include <asm/lwfp.h>

bool lwfp_has_prefix(const struct insn *insn, u8 prefix);
u8 lwfp_decode_reg(const struct insn *insn);
u8 lwfp_decode_opcode_reg(const struct insn *insn);

/* The address of a memory operand within its segment. */
unsigned long lwfp_operand_offset(const struct lwfp_insn *insn, struct pt_regs *regs);
bool lwfp_condition(unsigned long flags, unsigned int cc);

#endif /* _X86_KERNEL_LWFP_INSN_H */
