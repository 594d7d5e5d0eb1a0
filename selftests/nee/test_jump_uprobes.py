# SPDX-License-Identifier: GPL-2.0
"""A tool that knows nothing of jumps puts uprobes in a process that has them."""

import ctypes
import os
import re
import signal
import struct
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from backends import JUMPED, PMUS, need
from harness import own_count
from jumps import CLEAN, attach, code_of, instruction_offsets, offset_of, result_of
from targets import host, wait_until

PERF_EVENT_OPEN, BREAKPOINT = 298, 0xcc
NEEDS_ARGUMENT = ("--filter", "di != 0")


@pytest.fixture
def target(workload):
    need("uprobes", "bpf")
    return workload(JUMPED)


@contextmanager
def uprobe(target, offset):
    """Gives a function that reads the uprobe's count."""
    path = ctypes.create_string_buffer(b"/proc/%d/exe" % target.pid)
    kind = int((PMUS / "uprobe/type").read_text())
    attr = struct.pack("II48xQQ56x", kind, 128, ctypes.addressof(path), offset)
    fd = ctypes.CDLL(None).syscall(PERF_EVENT_OPEN, attr, target.pid, -1, -1, 0)
    assert fd >= 0
    try:
        yield lambda: struct.unpack("Q", os.read(fd, 8))[0]
    finally:
        os.close(fd)


def row_of(tool):
    [row] = [line for line in result_of(tool).splitlines() if re.match(r"\d+,", line)]
    return int(row.split(",")[0]), "inexact" in row


def call(target, times):
    assert own_count(target.ask(f"entries {times}")) == times


def has_jump(target, function):
    """Goes by the bytes after the first, which may be a uprobe's."""
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        return (os.pread(memory.fileno(), 4, code_of(target.pid, function) + 1) !=
                JUMPED.read_bytes()[offset_of(function) + 1:][:4])


@host
@pytest.mark.parametrize("function, options", [
    ("entry_loads", ()), ("entry_stores", ()), ("entry_clobbers", ()), ("entry_converts", ()),
    ("entry_loads", ("--latency",)), ("entry_stores", NEEDS_ARGUMENT),
    ("entry_converts", NEEDS_ARGUMENT)])
def test_both_count_where_the_jump_follows_the_first_instruction(target, spawn, function, options):
    tool = attach(spawn, target, "--backend", "jump", "-e", f"elwfp:{function}", *options)
    call(target, 2)
    with uprobe(target, offset_of(function)) as hits:
        call(target, 3)
        assert hits() == 3
    call(target, 4)
    assert row_of(tool) == (9, False) and target.ask("state") == CLEAN


@host
def test_both_count_a_usdt_probe(target, spawn):
    notes = subprocess.check_output(["readelf", "-n", JUMPED], text=True)
    tool = attach(spawn, target, "--backend", "jump", "-e", "usdt:jumped:step")
    with uprobe(target, int(re.search(r"Location: (\w+)", notes)[1], 16)) as hits:
        target.ask("call 3")
        assert hits() == 3
    target.ask("call 4")
    assert row_of(tool) == (7, False) and target.ask("state") == CLEAN


# The rest run in the guest, since some kernels put no uprobe on an instruction that has changed.
FIRST_BYTE_KEPT = [("entry_clobbers", NEEDS_ARGUMENT), ("entry_jumps", ()),
                   pytest.param("entry_clobbers", ("--latency",), marks=pytest.mark.slow),
                   pytest.param("entry_hops", (), marks=pytest.mark.slow),
                   pytest.param("entry_returns", (), marks=pytest.mark.slow)]


@pytest.mark.parametrize("function, options", FIRST_BYTE_KEPT)
def test_a_uprobe_may_come_and_go_on_a_jump_while_the_tool_is_stopped(target, spawn, function,
                                                                      options):
    tool = attach(spawn, target, "--backend", "jump", "-e", f"elwfp:{function}", *options)
    assert has_jump(target, function)
    tool.send_signal(signal.SIGSTOP)
    with uprobe(target, offset_of(function)) as hits:
        call(target, 3)
        assert hits() == 3
    call(target, 4)
    tool.send_signal(signal.SIGCONT)
    result_of(tool)
    assert target.ask("state") == CLEAN


@pytest.mark.parametrize("function, options", [*FIRST_BYTE_KEPT, ("entry_asks_kernel", ())])
def test_a_jump_under_a_uprobe_is_taken_out_and_its_row_marked(target, spawn, function, options):
    offset = offset_of(function)
    tool = attach(spawn, target, "-e", f"elwfp:{function}", *options)
    call(target, 2)
    assert has_jump(target, function)
    with uprobe(target, offset) as hits:
        wait_until(lambda: not has_jump(target, function))
        call(target, 3)
        assert hits() == 3
    call(target, 4)
    count, inexact = row_of(tool)
    assert 2 <= count <= 9 and inexact and target.ask("state") == CLEAN


def statements_of(program, function):
    """Where perf probe goes for each of its source lines."""
    symbols = subprocess.check_output(["nm", "-S", program], text=True)
    start, size = (int(word, 16) for word in
                   re.search(rf"(\w+) (\w+) \w {function}$", symbols, re.M).groups())
    rows = subprocess.check_output(["readelf", "--debug-dump=decodedline", program], text=True)
    addresses = {int(address, 16) for address in re.findall(r" (0x\w+) .* x$", rows, re.M)}
    return [address for address in addresses if start < address < start + size]


def test_uprobes_may_come_and_go_on_every_line_of_a_timed_function(workload, spawn):
    need("uprobes", "bpf")
    program = JUMPED.with_name("jumped-O0")
    target = workload(program)
    tool = attach(spawn, target, "--latency", "-e", "elwfp:metered")
    assert own_count(target.ask("call 2")) == 2
    with ExitStack() as stack:
        counts = [stack.enter_context(uprobe(target, line))
                  for line in statements_of(program, "metered")]
        assert own_count(target.ask("call 3")) == 3
        assert len(counts) > 2 and {hits() for hits in counts} == {3}
        # Time for the tool to take out any jump that lies under one of them.
        time.sleep(1)
    assert own_count(target.ask("call 4")) == 4
    result_of(tool)
    assert target.ask("state") == CLEAN


@pytest.mark.parametrize("options", [(), ("--latency",)])
def test_uprobes_may_come_and_go_on_every_instruction(target, spawn, options):
    start, offsets = offset_of("metered"), instruction_offsets(JUMPED, "metered")

    def has_jumps():
        with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
            code = os.pread(memory.fileno(), offsets[-1] + 5, code_of(target.pid, "metered"))
        return any(byte not in (pristine, BREAKPOINT)
                   for byte, pristine in zip(code, JUMPED.read_bytes()[start:]))

    tool = attach(spawn, target, "-e", "elwfp:metered", *options)
    assert has_jumps() and own_count(target.ask("call 2")) == 2
    with ExitStack() as stack:
        counts = [stack.enter_context(uprobe(target, start + offset)) for offset in offsets]
        assert own_count(target.ask("call 3")) == 3
        assert len(counts) > 5 and {hits() for hits in counts} == {3}
        wait_until(lambda: not has_jumps())
    assert own_count(target.ask("call 4")) == 4
    assert "inexact" in result_of(tool) and target.ask("state") == CLEAN


@pytest.mark.parametrize("function", ["entry_jumps", "entry_asks_kernel", "entry_returns"])
def test_a_uprobe_may_outlast_a_killed_tool(target, spawn, function):
    offset = offset_of(function)
    tool = attach(spawn, target, "--backend", "jump", "-e", f"elwfp:{function}")
    tool.send_signal(signal.SIGSTOP)
    with uprobe(target, offset) as hits:
        tool.kill()
        wait_until(lambda: target.ask("state").endswith(" 0 mappings\n"))
        call(target, 3)
        assert hits() == 3
    call(target, 4)
    assert target.ask("state") == CLEAN
