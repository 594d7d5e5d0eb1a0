# SPDX-License-Identifier: GPL-2.0
"""usage: random_functions.py SEED

Prints assembly for states.c: functions with random prologues, bodies and epilogues, packed with
little or no padding. They depend on every register, the flags and the red zone. Only the driver
calls those named plain_N, which return, and tail_N, which jump to a helper_N.
"""

import random
import sys

SCRATCH = ["rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10"]
PRESERVED = ["rbx", "r12", "r13", "r14", "r15"]
CONDITIONS = "o no c nc z nz be a s ns p np l ge le g".split()
COUNTS = {"helper": 20, "plain": 240, "tail": 40}
rng = random.Random(int(sys.argv[1]))


def any_step(registers: list[str]) -> list[str]:
    """Instructions between which no label may go."""
    a, b, flag = rng.choice(registers), rng.choice(registers), rng.choice(CONDITIONS)
    word, vector = f"words+{8 * rng.randrange(8)}(%rip)", f"%xmm{rng.randrange(2)}"
    return rng.choice([
        [f"{rng.choice(['add', 'adc', 'sbb', 'xor', 'cmp', 'mov', 'xchg'])} %{a}, %{b}"],
        [f"{rng.choice(['add', 'adc', 'cmp', 'mov'])} ${rng.choice([3, -7, 70001])}, %{a}"],
        [f"movabs ${rng.getrandbits(63)}, %{a}"], [f"lea 5(%{a},%{b},2), %{a}"],
        [f"cmov{flag} %{a}, %{b}"], [f"set{flag} %al"], ["lahf"], ["cmc"], ["cltq"], ["nop"],
        ["xor %ecx, %eax"], [f"adc {word}, %{a}"], [f"xor %{a}, {word}"], [f"addb $3, {word}"],
        [f"movq %{a}, {vector}"], [f"movq {vector}, %{a}"], ["pxor %xmm1, %xmm0"],
        [f"lea {word}, %{a}", f"mov (%{a}), %{a}"]])


def any_frame() -> tuple[list[str], list[str], list[str]]:
    """A prologue, its epilogue, and the registers that may be used between them."""
    saved = rng.sample(PRESERVED, rng.choice([0, 0, 1, 2, 5]))
    size = rng.choice([0, 0, 8, 40, 264])
    prologue = [f"push %{name}" for name in saved] + [f"sub ${size}, %rsp"] * bool(size)
    epilogue = [f"add ${size}, %rsp"] * bool(size) + [f"pop %{name}" for name in reversed(saved)]
    if rng.random() < 0.3:
        prologue = ["push %rbp", "mov %rsp, %rbp", *prologue]
        epilogue = [*epilogue, "pop %rbp"] if saved else ["leave"]
    return prologue, epilogue, SCRATCH + saved


def any_helper() -> str:
    return f"helper_{rng.randrange(COUNTS['helper'])}"


def any_function(kind: str, name: str) -> list[str]:
    prologue, epilogue, registers = any_frame()
    steps = [any_step(registers) for _ in range(rng.choice([0, 1, 2, 4, 12]))]
    if kind != "helper" and rng.random() < 0.3:
        steps.insert(rng.randint(0, len(steps)), [f"call {any_helper()}"])
    elif rng.random() < 0.5:
        slot = f"-{rng.choice([8, 16, 64, 128])}(%rsp)"
        prologue.append(f"mov %{rng.choice(registers)}, {slot}")
        epilogue.insert(0, f"xor {slot}, %rax")

    leave = f"jmp {any_helper()}" if kind == "tail" else rng.choice(["ret", "ret", "rep ret"])
    lines = ["endbr64"] * (rng.random() < 0.2) + prologue
    # The driver sets %r11, which is left to this loop back to the first instruction.
    if kind != "helper" and not lines and rng.random() < 0.5:
        lines += [*any_step(registers), "dec %r11d", f"jg .L{name}"]
    for index, step in enumerate(steps):
        lines += [f".L{name}_{index}:", *step]
        if rng.random() < 0.25:
            lines.append(f"j{rng.choice(CONDITIONS)} .L{name}_{rng.randint(index + 1, len(steps))}")
        elif rng.random() < 0.1:
            lines += [f"j{rng.choice(CONDITIONS)} .L{name}_{index + 1}", *epilogue, leave]
    return [f".p2align {rng.choice([0, 2, 4, 4])}", f".type {name}, @function", f"{name}:",
            f".L{name}:", *lines, f".L{name}_{len(steps)}:", *epilogue, leave,
            f".size {name}, . - {name}"]


functions = [(kind, f"{kind}_{index}") for kind, count in COUNTS.items() for index in range(count)]
rng.shuffle(functions)
print(".text", *(line for kind, name in functions for line in any_function(kind, name)), sep="\n")
print(".section .rodata\n.globl functions\n.p2align 3\nfunctions:")
print(*(f".quad {name}, {int(kind == 'plain')}" for kind, name in functions if kind != "helper"),
      ".quad 0, 0", '.section .note.GNU-stack, "", @progbits', sep="\n")
