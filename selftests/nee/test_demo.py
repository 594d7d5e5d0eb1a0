# SPDX-License-Identifier: GPL-2.0
"""make demo works, and make demo-host does for an ordinary user."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, NOBODY, TIMEOUT

DENY_PERF = "build/selftests/graph/deny_perf"
NEEDED = ["examples/demo", "build/bin/perf", "build/examples/node", "build/examples/loader",
          DENY_PERF]
# Before a test replaces $HOME, under which scripts/lab finds its cache.
ENVIRONMENT = dict(os.environ)


@pytest.mark.host
@pytest.mark.lab
def test_make_demo():
    # All is built already, and other tests are using it.
    run = subprocess.run(["make", "--assume-old=all", "demo"], cwd=BUILD.parent, env=ENVIRONMENT,
                         capture_output=True, text=True, timeout=3 * TIMEOUT)
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr
    assert re.findall(r"agree: (\d+)", run.stdout) == ["200", "100000", "5000"]
    graphs = re.findall(r"^Open this in a browser: (.*)", run.stdout, re.MULTILINE)
    assert [Path(graph).is_file() for graph in graphs] == [True, True]
    assert "inexact" not in run.stdout and "warning" not in run.stdout


@pytest.mark.host
@pytest.mark.parametrize("prefix", [[], [DENY_PERF]], ids=["with-perf-events", "without"])
def test_the_demo_times_a_thousand_functions_without_root(prefix):
    # The checkout may be closed to other users.
    with tempfile.TemporaryDirectory() as top:
        for name in NEEDED:
            Path(top, name).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copytree if (BUILD.parent / name).is_dir() else shutil.copy
            copy(BUILD.parent / name, Path(top, name))
        Path(top).chmod(0o755)
        Path(top, "build").chmod(0o777)
        run = subprocess.run([*prefix, f"{top}/examples/demo", "--host"], capture_output=True,
                             text=True, env={"PATH": os.environ["PATH"], "HOME": top}, cwd=top,
                             timeout=TIMEOUT, **({} if os.geteuid() else NOBODY))
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr
    rows = re.findall(r"^ +200(?: +[\d.]+ [num]?s){6}  rule_(\d+)$", run.stdout, re.MULTILINE)
    assert sorted(map(int, rows)) == sorted([*range(1000)] * 2)
