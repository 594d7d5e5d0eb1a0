// SPDX-License-Identifier: GPL-2.0
#include "nee/arch/x86_64/bench_targets.hpp"

asm(".pushsection .text\n"
    ".globl nee_workload_function\n"
    ".hidden nee_workload_function\n"
    ".type nee_workload_function, @function\n"
    "nee_workload_function: nop; ret\n"
    ".size nee_workload_function, . - nee_workload_function\n"
    ".popsection");
