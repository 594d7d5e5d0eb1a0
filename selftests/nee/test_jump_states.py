# SPDX-License-Identifier: GPL-2.0
"""Random prologues, epilogues and register states give the same with and without jumps, and a hit
sees the registers of its own site, wherever its window is."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from backends import need
from harness import BUILD, TIMEOUT, perf
from traces import trace

pytestmark = pytest.mark.host
JUMP = ("--backend", "jump")
REGISTERS = ("--fetch", "ax=%ax:u64,bx=%bx:u64,cx=%cx:u64,di=%di:u64")
CALLS_OF_EACH = 4


@pytest.fixture(params=[1, 2])
def program(request):
    return BUILD / f"selftests/windows/states-{request.param}"


@pytest.fixture(params=["default", "spanning"])
def backend(request):
    """By default a jump lies within one instruction, and uprobes take the sites that have none."""
    if request.param == "spanning":
        return JUMP
    need("uprobes", "bpf")
    return ()


def alone(program):
    return subprocess.run([program], capture_output=True, text=True, check=True,
                          timeout=TIMEOUT).stdout


@pytest.mark.parametrize("mode", [(), ("--latency",)], ids=["count", "latency"])
def test_every_register_flag_and_red_zone_byte_is_kept(program, backend, mode):
    run = perf("nee", "stat", "--json", *backend, *mode, "--by", "symbol", "-o", "rows.json",
               "-e", "elwfp:plain_*,elwfp:tail_*,elwfp:helper_*", "--", program)
    assert run.stdout == alone(program)
    rows = [json.loads(line) for line in Path("rows.json").read_text().splitlines()
            if re.search(r'"(plain|tail)_\d+"', line)]
    whole = [float(row["counter-value"]) for row in rows if "refused" not in row.get("why", "")]
    assert len(whole) > 230 and set(whole) == {CALLS_OF_EACH}


@pytest.mark.parametrize("suffix, columns", [("", slice(1, 5)), ("%return", slice(5, 9))])
def test_a_hit_sees_the_registers_at_its_site(program, backend, suffix, columns):
    run = trace(*backend, "-e", f"elwfp:plain_*{suffix}", *REGISTERS, "--", program)
    assert run.stdout == alone(program)
    truth = iter([[int(word) for word in line.split()[columns]]
                  for line in run.stdout.splitlines() if line[0] == "1"])
    # The few sites with no room for a jump leave gaps.
    assert all(list(values.values()) in truth for values in run.values)
    assert len(run.values) > 200 * CALLS_OF_EACH
