# SPDX-License-Identifier: GPL-2.0
"""The interpreter, the BPF translation and LWFP give a filter or a fetch one meaning."""

import subprocess

import pytest

from harness import BUILD, TIMEOUT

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
