# SPDX-License-Identifier: GPL-2.0
"""Whatever goes wrong in the tool, the command that it launched runs on to its own end."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, TOOL_FAILED, own_count
from targets import FAMILY, WORK, status_of, wait_until

pytestmark = pytest.mark.host
PIPED = {"stderr": subprocess.PIPE}


def assert_runs_on(tool, status):
    """Call it once the tool has met its trouble."""
    wait_until(lambda: status_of(tool.ready[1], "TracerPid") == "0")
    assert own_count(tool.ask("fork 3")) == 3
    assert tool.process.poll() is None
    tool.process.stdin.close()
    assert tool.process.wait(TIMEOUT) == status


def test_a_full_disk(workload):
    tool = workload("perf", "nee", "trace", "-o", "/dev/full", *WORK, "--", FAMILY, **PIPED)
    tool.ask("call 1")
    assert any("No space left" in line for line in tool.process.stderr)
    assert_runs_on(tool, TOOL_FAILED)


def test_a_closed_pipe(workload):
    tool = workload("perf", "nee", "stat", "-I", 10, *WORK, "--", FAMILY, **PIPED)
    tool.process.stderr.close()
    assert_runs_on(tool, 0)


def test_a_limit_on_file_size(workload):
    tool = workload("perf", "nee", "stat", "-I", 10, "-o", "counts", *WORK, "--", FAMILY, **PIPED,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)))
    assert any("File too large" in line for line in tool.process.stderr)
    assert_runs_on(tool, TOOL_FAILED)


def test_a_dead_recorder(workload):
    tool = workload("perf", "nee", "record", "-N", *WORK, "--", FAMILY, **PIPED)
    children = Path(f"/proc/{tool.pid}/task/{tool.pid}/children").read_text().split()
    [recorder] = [pid for pid in children if status_of(pid, "Name") == "perf"]
    os.kill(int(recorder), signal.SIGKILL)
    assert any("perf record failed" in line for line in tool.process.stderr)
    assert_runs_on(tool, TOOL_FAILED)


def test_a_command_that_runs_on_still_gets_the_tools_signals(workload):
    tool = workload("perf", "nee", "trace", "-o", "/dev/full", *WORK, "--", FAMILY, **PIPED)
    tool.ask("call 1")
    assert any("No space left" in line for line in tool.process.stderr)
    wait_until(lambda: int(status_of(tool.pid, "SigBlk"), 16) >> (signal.SIGTERM - 1) & 1)
    tool.process.terminate()
    assert tool.process.wait(TIMEOUT) == TOOL_FAILED
    assert not Path(f"/proc/{tool.ready[1]}").exists()
