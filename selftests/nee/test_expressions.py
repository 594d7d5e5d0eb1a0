# SPDX-License-Identifier: GPL-2.0
"""The interpreter, the BPF translation and LWFP give a filter or a fetch one meaning."""

import subprocess

import pytest

from harness import BUILD, NODE, TIMEOUT, TOOL_FAILED, perf

SEED = 11


@pytest.mark.parametrize("engine, programs", [
    pytest.param("bpf", 600, marks=pytest.mark.host),
    ("lwfp", 300),
])
def test_random_statements_agree_with_the_interpreter(engine, programs):
    run = subprocess.run([BUILD / "selftests/expr/agreement", engine, str(SEED), str(programs)],
                         capture_output=True, text=True, timeout=TIMEOUT)
    assert run.returncode == 0, run.stdout + run.stderr
    outcomes = {name: int(hits) for name, hits in map(str.split, run.stdout.splitlines())}
    assert set(outcomes) == {"counted", "rejected", "unreadable", "with_faults"}
    assert min(outcomes.values()) > programs / 4, outcomes


@pytest.mark.host
def test_numbered_arguments_are_refused_in_webassembly():
    run = perf("nee", "trace", "-e", "elwfp:collatz", "--fetch", "$arg1", "--", NODE, "collatz.js",
               status=TOOL_FAILED)
    assert "$argN is not known in JS:" in run.stderr and "arg1=" not in run.stdout + run.stderr
