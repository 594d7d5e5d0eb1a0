# SPDX-License-Identifier: GPL-2.0
"""perf nee record harms neither the command nor the user's files, whatever befalls it."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import TIMEOUT, TOOL_FAILED, refusal
from recordings import CLOCK, DWARF, STACKS, profile, record, samples, stock

pytestmark = pytest.mark.host


@pytest.fixture
def recording(spawn):
    """A run whose command has started, and goes on to print "finished" after a line of input."""
    tool = spawn("perf", "nee", "record", "-N", *CLOCK, "--flamegraph", "graph.html", "--", "sh",
                 "-c", '"$0" roomy; echo $$; read -r _; echo finished', STACKS,
                 stderr=subprocess.PIPE)
    tool.command = int(tool.stdout.readline())
    return tool


def finish_command(tool):
    print(file=tool.stdin, flush=True)
    assert tool.stdout.readline() == "finished\n"


@pytest.mark.parametrize("path", ["./perf.data", "folder/../perf.data", "here/perf.data",
                                  "symbolic", "hard", "perf.data.old", "dangling"])
def test_the_flame_graph_cannot_replace_the_recording(path):
    Path("perf.data").write_text("earlier")
    os.mkdir("folder")
    os.symlink(".", "here")
    os.symlink("perf.data", "symbolic")
    os.symlink("perf.data.old", "dangling")
    os.link("perf.data", "hard")
    assert "would overwrite" in refusal("record", "--flamegraph", path, "--", "touch", "ran")
    assert Path("perf.data").read_text() == "earlier" and not Path("ran").exists()


def test_sigkill_leaves_no_file(recording):
    recording.kill()
    recording.wait(TIMEOUT)
    finish_command(recording)
    assert os.listdir() == []


def test_the_command_outlives_a_dead_recorder(recording):
    children = Path(f"/proc/{recording.pid}/task/{recording.pid}/children").read_text().split()
    [recorder] = [int(pid) for pid in children if int(pid) != recording.command
                  and not Path(f"/proc/{pid}/comm").read_text().startswith("perf-nee")]
    os.kill(recorder, signal.SIGKILL)
    assert any("perf record failed: Killed" in line for line in recording.stderr)
    finish_command(recording)
    assert recording.wait(TIMEOUT) == TOOL_FAILED


def test_a_servers_workers_are_recorded_while_other_children_come_and_go(workload):
    server = workload(STACKS, "serve")
    time.sleep(0.05)
    profile(*DWARF, *server.drive())
    server.finish()
    lines = stock("script", "-G", "-F", "pid,ip,sym", "--symbols", "spin").splitlines()
    assert len({line.split()[0] for line in lines}) == 3


def test_a_probe_covers_the_workers_too(workload):
    server = workload(STACKS, "serve")
    record("-e", "elwfp:work", "-g", *server.drive())
    server.finish()
    assert len(set(stock("script", "-F", "pid").split())) == len(samples()) == 3


def test_perf_records_own_file_is_readable_if_there_is_no_room_to_finish_it():
    """The samples are from events that perf record did not open, beside one that it did."""
    os.mkdir("small")
    script = ('mount -t tmpfs -o size=340k small small && perf nee record -N -o small/perf.data '
              '--backend uprobe -e elwfp:descend,page-faults:u -- "$0" descend 3000; '
              'cp small/*.raw raw')
    result = subprocess.run(["unshare", "--mount", "sh", "-c", script, STACKS], text=True,
                            capture_output=True, timeout=TIMEOUT)
    assert "No space left" in result.stderr and "kept as" in result.stderr
    assert samples("-i", "raw").count(("elwfp_0", ("descend",))) == 3001


def test_the_samples_of_jumps_are_finished_elsewhere_if_there_is_no_room(tmp_path):
    os.mkdir("small")
    script = ('mount -t tmpfs -o size=340k small small && perf nee record -N -o small/perf.data '
              '--backend jump -e elwfp:descend -- "$0" descend 3000')
    result = subprocess.run(["unshare", "--mount", "sh", "-c", script, STACKS], text=True,
                            capture_output=True, timeout=TIMEOUT,
                            env={**os.environ, "TMPDIR": str(tmp_path)})
    [kept] = tmp_path.glob("perf-nee-*/perf.data")
    assert "No space left" in result.stderr and f"kept as {kept}" in result.stderr
    assert samples("-i", kept) == [("elwfp:descend", ("descend",))] * 3001


@pytest.mark.parametrize("size", ["0", "65529", "8k", ""])
def test_a_bad_size_of_dump(size):
    assert "from 1 to 65528" in refusal("record", "--call-graph", f"dwarf,{size}", "--", "true")
