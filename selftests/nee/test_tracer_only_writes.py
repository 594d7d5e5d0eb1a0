# SPDX-License-Identifier: GPL-2.0
"""Kernels that let only a tracer write to code, where a jump cannot make way for a debugger."""

import json
import re
import subprocess

import pytest

from backends import JUMPED
from harness import BUILD, IMAGES, LOADER, TIMEOUT, own_count
from jumps import instruction_offsets
from targets import SWAP_TEXT, WORK

pytestmark = pytest.mark.host

SOURCE = (BUILD.parent / "selftests/backends/jumped.c").read_text().splitlines()


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT).stdout


def bytes_inside_windows(*arguments):
    sites = map(json.loads, output_of(BUILD / "bench/windows/census", *arguments).splitlines())
    return {byte for site in sites if "start" in site
            for byte in range(site["start"] + 1, site["end"])}


def gdbs_places(program):
    commands = [f"--ex=break jumped.c:{line}" for line in range(1, len(SOURCE))]
    listing = output_of("gdb", "-nx", "-batch", *commands, "--ex=info breakpoints", program)
    return {int(address, 16) for address in re.findall(r" y +(0x\w+) ", listing)}


def test_no_window_holds_the_place_where_gdb_breaks_for_a_line():
    for program in JUMPED, JUMPED.with_name("jumped-bare"):
        places, covered = gdbs_places(program), bytes_inside_windows("--debugger", program)
        assert len(places) > 100 and len(covered) > 100 and not places & covered


def where_only_tracers_write(script):
    run = subprocess.run(
        [BUILD.parent / "scripts/lab", "--append", "lwfp=off", "--append",
         "proc_mem.force_override=ptrace", "--", "sh", "-ec", script],
        capture_output=True, text=True, timeout=TIMEOUT)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.mark.lab
@pytest.mark.slow
def test_a_debugger_breaks_at_a_function_where_only_it_may_write_to_code():
    script = f"""
        mkfifo /tmp/orders; {JUMPED} </tmp/orders >/tmp/answers & exec 3>/tmp/orders
        until test -s /tmp/answers; do sleep 0.1; done
        perf nee stat -x, --backend jump -e elwfp:framed -p $! -- \\
            gdb -nx -batch -readnever -p $! -ex 'break framed' \\
            -ex 'shell echo framed 1 >/tmp/orders' -ex continue -ex detach 2>&1
        echo framed 2 >&3; exec 3>&-; wait $!; cat /tmp/answers"""
    output = where_only_tracers_write(script)
    assert "Breakpoint 1, " in output and own_count(output) == 3


@pytest.mark.lab
@pytest.mark.slow
def test_a_debugger_breaks_at_every_line_of_a_timed_function():
    first = next(number for number, line in enumerate(SOURCE, 1) if " metered(" in line)
    script = f"""
        mkfifo /tmp/orders; {JUMPED} </tmp/orders >/tmp/answers & exec 3>/tmp/orders
        until test -s /tmp/answers; do sleep 0.1; done
        seq -f 'dprintf jumped.c:%g,"<line>"' {first} {first + 10} >/tmp/lines
        perf nee stat -x, --backend jump --latency -e elwfp:metered -p $! -- \\
            gdb -nx -batch -p $! -x /tmp/lines -ex 'break write' \\
            -ex 'shell echo call 3 >/tmp/orders' -ex continue -ex detach 2>&1
        echo call 2 >&3; exec 3>&-; wait $!; cat /tmp/answers"""
    output = where_only_tracers_write(script)
    assert output.count("<line>") >= 6 and own_count(output) == 5


@pytest.mark.lab
@pytest.mark.slow
def test_by_default_a_debugger_may_break_at_every_instruction():
    offsets = instruction_offsets(JUMPED, "metered")
    script = f"""
        mkfifo /tmp/orders; {JUMPED} </tmp/orders >/tmp/answers & exec 3>/tmp/orders
        until test -s /tmp/answers; do sleep 0.1; done
        printf 'dprintf *metered+%s,"<here>"\\n' {' '.join(map(str, offsets))} >/tmp/places
        perf nee stat -x, --latency -e elwfp:metered -p $! -- \\
            gdb -nx -batch -p $! -x /tmp/places -ex 'break write' \\
            -ex 'shell echo call 3 >/tmp/orders' -ex continue -ex detach 2>&1
        echo call 2 >&3; exec 3>&-; wait $!; cat /tmp/answers"""
    output = where_only_tracers_write(script)
    assert output.count("<here>") >= 3 * 5 and own_count(output) == 5


@pytest.mark.lab
@pytest.mark.slow
def test_a_kernel_that_lets_only_a_tracer_write_to_code():
    """That is Linux 7.3's default. A jump is placed and removed, and a copied uprobe is healed."""
    script = f"""
        perf nee stat -x, --backend jump -e elwfp:checksum --image {IMAGES}/image.so -- \\
            {LOADER} --calls 20 --work 1 {IMAGES}/image.so 2>&1 >/dev/null
        perf nee stat -x, --backend uprobe -o /tmp/rows {' '.join(WORK)} -- \\
            {SWAP_TEXT} 'call 2' elsewhere 'call 3' >/dev/null && cat /tmp/rows"""
    output = where_only_tracers_write(script)
    assert re.findall(r"^(\d+),", output, re.MULTILINE) == ["20", "5"]
