# SPDX-License-Identifier: GPL-2.0
"""record --switch-output, and what is kept when perf record cannot go on."""

import os
import re
import resource
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from harness import TIMEOUT, TOOL_FAILED, own_count, perf, refusal
from recordings import CLOCK, DWARF, STACKS, generating, profile, samples, stock
from viewers import folded

pytestmark = pytest.mark.host

FAULTS = ("-e", "page-faults:u", "-c", 1)
# The thread that takes them starts during the run, in a process that does.
FAULTING = ("--", "sh", "-c", '"$0" faults; true', STACKS)


def recordings():
    return sorted(name for name in os.listdir() if re.fullmatch(r"perf\.data\.\d{16}", name))


def start(spawn, *arguments):
    tool = spawn("perf", "nee", "record", *arguments, stderr=subprocess.PIPE)
    assert tool.stdout.readline() == "READY\n"
    return tool


def await_file(tool, pattern):
    for line in tool.stderr:
        if written := re.search(rf"wrote ({pattern})", line):
            return written[1]
    return pytest.fail(f"the tool ended with {tool.wait()}")


def switch(tool):
    tool.send_signal(signal.SIGUSR2)
    return await_file(tool, r"perf\.data\.\d+")


def touches(path):
    """The samples in touch(), by thread and stack."""
    perf("nee", "export", "-i", path, "-o", "touches.folded")
    return Counter({stack: count for stack, count in folded("touches.folded").items()
                    if stack[-1] == "touch"})


def test_no_sample_falls_between_two_recordings_and_each_is_whole(spawn):
    tool = start(spawn, "--switch-output", *FAULTS, "--call-graph", "dwarf,1024", *FAULTING)
    for _ in range(3):
        switch(tool)
    output = tool.communicate(timeout=TIMEOUT)[0]
    assert tool.returncode == 0
    found = [touches(name) for name in recordings()]
    assert len(found) == 4 and all(found)
    [(stack, count)] = sum(found, Counter()).items()
    assert count == own_count(output)
    assert stack[:2] == ("stacks", "toucher") and stack[-2:] == ("take_faults", "touch")
    assert set(stock("script", "-G", "-F", "comm,ip,sym", "-i", recordings()[2]).split()[::3]) == \
        {"toucher"}
    assert not [name for name in os.listdir() if "nee-" in name or name == ".debug"]


def test_only_the_last_are_kept_each_with_its_own_code_and_exports(spawn):
    script = "function hot() { for (let i = 0; i < 2e6; i++); } setInterval(hot, 20);" \
             "console.log('READY'); process.stdin.on('end', process.exit).resume()"
    tool = start(spawn, "--switch-output=1s", "--switch-max-files", 2, *CLOCK, "-g", "--export",
                 "cpu.folded", "--", "node", "--perf-basic-prof", "--logfile=v8.log", "-e", script)
    first = [await_file(tool, r"cpu\.\d+\.folded") for _ in range(2)][0]
    tool.communicate(timeout=TIMEOUT)
    stamps = [name.split(".")[-1] for name in recordings()]
    assert tool.returncode == 0 and len(stamps) == 2 and not Path(first).exists()
    assert sorted(map(str, Path().glob("cpu.*"))) == [f"cpu.{stamp}.folded" for stamp in stamps]
    assert {path.stem for path in Path().glob("*.code")} <= set(recordings())
    # The function was compiled before this recording began.
    Path("elsewhere").mkdir()
    for name in recordings()[0], recordings()[0] + ".code":
        shutil.move(name, "elsewhere")
    assert "hot" in perf("script", "-i", f"elsewhere/perf.data.{stamps[0]}").stdout


@pytest.mark.parametrize("arguments, cause", [
    (["--switch-output", "10"], "not '10'"), (["--switch-output=0s"], "not '0s'"),
    (["--switch-output=1K"], "at least 1M"), (["--switch-max-files", 2], "needs --switch-output"),
    (["--export", "out.png"], "cannot tell the format")])
def test_bad_options_run_nothing(arguments, cause):
    assert cause in refusal("record", *arguments, "--", "touch", "ran")
    assert not os.listdir()


def recorder_of(tool):
    """The child that has perf's events open."""
    for pid in Path(f"/proc/{tool.pid}/task/{tool.pid}/children").read_text().split():
        if "[perf_event]" in Path(f"/proc/{pid}/maps").read_text():
            return int(pid)
    return pytest.fail("there is no perf record")


def test_sigkill_leaves_only_whole_recordings(spawn):
    tool = start(spawn, "--switch-output", *FAULTS, *FAULTING)
    first = switch(tool)
    # As "pkill -USR2 perf" would. The one that perf record gets must not cost it its file.
    os.kill(recorder_of(tool), signal.SIGUSR2)
    second = switch(tool)
    tool.kill()
    tool.communicate(timeout=TIMEOUT)
    assert {name.removesuffix(".code") for name in os.listdir()} == {first, second}
    assert touches(second)


def bytes_written(pid):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


@pytest.mark.parametrize("series", [pytest.param(False, marks=pytest.mark.slow), True])
def test_the_samples_outlive_perf_record(spawn, series):
    tool = start(spawn, "-N", *["--switch-output=signal"] * series, "-m", "128K", *FAULTS,
                 "--call-graph", "dwarf,1024", *FAULTING)
    if series:
        switch(tool)
    recorder = recorder_of(tool)
    enough, deadline = bytes_written(recorder) + (1 << 20), time.monotonic() + TIMEOUT
    while bytes_written(recorder) < enough:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    os.kill(recorder, signal.SIGKILL)
    partial = await_file(tool, r"\S+\.partial")
    output, _ = tool.communicate(timeout=TIMEOUT)
    assert tool.returncode == TOOL_FAILED and own_count(output)
    assert samples("-i", partial)[-1].event == "page-faults:u"
    [(stack, count)] = touches(partial).items()
    assert count > 500 and stack[-2:] == ("take_faults", "touch")


def test_the_samples_outlive_a_limit_on_file_size():
    Path("perf.data").write_text("earlier")
    limit = (1 << 20, 1 << 20)
    result = profile(*DWARF, "-F", 5000, "-m", "256K", *generating("first", "second", "third"),
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
                     status=TOOL_FAILED)
    line = result.stderr.splitlines()[-1]
    assert "File too large" in line and "kept as perf.data.partial" in line
    assert Path("perf.data").read_text() == "earlier"
    kept = [stack[0] for _, stack in samples("-i", "perf.data.partial")]
    assert len(kept) > 80 and "first" in kept
