# SPDX-License-Identifier: GPL-2.0
"""Bad input gets one line and status 125, and nothing is lost."""

import os
import shutil
from pathlib import Path

import pytest

from harness import PUPPET, TOOL_FAILED, perf, refusal


@pytest.mark.parametrize("event, cause", [
    ("elwfp:hot_alais", "did you mean 'hot_alias'"),
    ("elwfp:calls_made", "only data"),
    ("elwfp:strlen@libc+4", "IFUNC"),
    ("elwfp:hot+1", "middle of an instruction, 'movl $1, %eax' at hot"),
    ("elwfp:hot+8", "past the end"),
    ("elwfp:hot@libnone", "no image is called libnone"),
    ("elwfp:{inside:#x}", "middle of an instruction"),
    ("elwfp:{inside:x}", "an address starts with 0x"),
    ("elwfp:{data:#x}", "no executable memory"),
])
def test_what_cannot_be_probed(puppet, event, cause):
    event = event.format(inside=puppet.hot + 2, data=puppet.data)
    Path("out").write_text("earlier")
    assert cause in refusal("stat", "-o", "out", "-e", f"elwfp:hot,{event}", "-p", puppet.pid,
                            "--", "touch", "ran")
    assert Path("out").read_text() == "earlier" and not Path("ran").exists()
    puppet.assert_unharmed()


@pytest.mark.host
@pytest.mark.parametrize("options, cause", [
    (["-e", "elwfp:f", "--filter", "di == 3 && (%zi & 8)"], "di == 3 && (%<HERE>zi & 8)"),
    (["--filter", "di"], "must follow"),
    (["-e", "cs", "--filter", "di"], "for probes and tracepoints"),
    (["-e", "elwfp:f+1%return"], "together"),
    (["-e", "usdt:a"], "PROVIDER:NAME"),
    (["-e", "cs", "--fetch", "n=%di"], "not a probe"),
    (["-e", "hot"], "no such event"),
    (["-e", "elwfp:f", "-a"], "needs a process"),
    (["-p", "1,2"], "one process id"),
    (["-x,", "--json"], "together"),
    (["-I", "soon"], "whole number"),
    (["-o", "absent/out"], "cannot write"),
    (["--image", "absent"], "No such file"),
    (["--image", __file__], "not an ELF file"),
])
def test_bad_options_never_start_the_command(options, cause):
    assert cause in refusal("stat", *options, "--", "touch", "ran")
    assert not Path("ran").exists()


@pytest.mark.host
def test_usage_errors():
    assert "nothing to measure" in refusal("stat", "-e", "cs")
    assert "not a subcommand" in refusal("count")
    assert "unknown option" in perf("nee", "stat", "--bogus", status=TOOL_FAILED).stderr


@pytest.mark.host
def test_kernel_without_lwfp():
    if Path("/sys/bus/event_source/devices/lwfp").exists():
        pytest.skip("this kernel has LWFP")
    assert "no LWFP" in refusal("stat", "--backend", "lwfp", "-e", "elwfp:hot", "--", "touch",
                                "ran")
    assert not Path("ran").exists()


def test_process_that_is_gone(spawn):
    process = spawn("true")
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert "has exited" in refusal("stat", "-e", "elwfp:main", "-p", process.pid)
    process.wait()
    assert "no process" in refusal("stat", "-e", "elwfp:main", "-p", process.pid)


def test_user_can_probe_their_own_process_and_no_other(puppet, as_nobody):
    shutil.copy(PUPPET, as_nobody["cwd"])

    def stat(*target):
        return perf("nee", "stat", "-x,", "-e", "elwfp:hot", *target, status=None, **as_nobody)

    own, other = stat("--", "./puppet", "call hot 5"), stat("-p", puppet.pid)
    assert own.stderr.startswith("5,,elwfp:hot,")
    assert other.returncode == TOOL_FAILED and "not yours" in other.stderr
    assert len(other.stderr.splitlines()) == 1
    puppet.assert_unharmed()
