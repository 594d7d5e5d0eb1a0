# SPDX-License-Identifier: GPL-2.0
"""perf nee record's targets, options, files and failures."""

import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import IMAGES, LOADER, TIMEOUT, TOOL_FAILED, own_count, perf, refusal
from recordings import (CHECKSUM, DWARF, NAMED_CODE, OUT_TO_MAIN, loading, record, samples,
                        stacks_to_main)

IMAGE = IMAGES / "image.so"


def test_a_running_process_whose_memory_was_executable_already(workload):
    loader = workload(LOADER, "--wait", "--map", "rwx", "--calls", 150, IMAGE)
    result = record(*CHECKSUM, *DWARF, "--image", IMAGE, *loader.drive())
    loader.finish()
    found = samples()
    assert len(found) == own_count(result.stdout) == 150
    assert stacks_to_main(found) == {OUT_TO_MAIN}


def test_events_keep_their_names_and_filters_beside_perfs_own():
    record(*CHECKSUM, "--filter", "di < 7", "-e", 'lwfp:"parse"@image.so+0x0',
           "-e", "syscalls:sys_enter_write", "--filter", "fd == 1",
           *loading("image.so", "--calls", 40))
    assert Counter(event for event, _ in samples()) == {
        "elwfp:checksum": 7, 'lwfp:"parse"@image.so+0x0': 40, "syscalls:sys_enter_write": 1}


def test_perf_report_finds_its_tips():
    record(*CHECKSUM, *loading("image.so", "--calls", 3))
    report = perf("report", "--stdio").stdout
    assert "checksum" in report and "(Tip: " in report


def test_one_call_in_n():
    record(*CHECKSUM, "-c", 10, *loading("image.so", "--calls", 1000))
    # Each CPU keeps its own remainder.
    assert 100 - os.cpu_count() < len(samples()) <= 100


def test_no_inherit_covers_threads_but_not_children():
    record(*CHECKSUM, "--no-inherit", *loading("image.so", "--threads", 2, "--calls", 10))
    assert len(samples()) == 20
    record("-e", "syscalls:sys_enter_write", "--no-inherit", "--", LOADER, "--fork", IMAGE)
    assert samples() == []


def test_threads_that_start_during_set_up_are_recorded_or_reported(puppet):
    puppet.ask("start-relay 40000")
    for _ in range(3):
        result = record("-e", "elwfp:hot", *puppet.drive("relay 5"))
        assert len(samples()) == 5 or "may be missing" in result.stderr
        assert "Ignored" not in result.stderr


def test_the_whole_system():
    record("-a", "-e", "cpu-clock:u", "--", LOADER, "--calls", 200, "--work", 5000, IMAGE)
    assert len(samples("--comms", "loader")) > 10


def test_lost_samples_are_reported_and_add_up():
    # No sample fits in this ring.
    result = record(*CHECKSUM, "--call-graph", "dwarf,16384", "-m", 2,
                    *loading("image.so", "--calls", 500))
    lost = int(re.search(r"lost (\d+) samples", result.stderr)[1])
    assert lost + len(samples()) == 500


def test_ctrl_c_leaves_a_readable_file(spawn):
    recorder = spawn("perf", "nee", "record", "-N", *CHECKSUM, "--image", IMAGE,
                     "--", LOADER, "--wait", "--calls", 30, IMAGE, IMAGE,
                     stderr=subprocess.PIPE, start_new_session=True)
    print(file=recorder.stdin, flush=True)
    lines = [recorder.stdout.readline() for _ in range(3)]
    assert lines[2].startswith("READY")
    os.killpg(recorder.pid, signal.SIGINT)
    assert recorder.wait(TIMEOUT) == 128 + signal.SIGINT
    assert [stack for _, stack in samples()] == [("checksum",)] * own_count(lines[1])


def test_the_earlier_recording_becomes_old_and_keeps_its_names():
    record("-e", "elwfp:before", "-o", "my data", "--", NAMED_CODE, 1, "before")
    record("-e", "elwfp:after", "-o", "my data",
           "--", "sh", "-c", '"$0" 1 after; exit 3', NAMED_CODE, status=3)
    assert sorted(os.listdir()) == ["my data", "my data.code", "my data.old"]
    assert {stack for _, stack in samples("-i", "my data.old")} == {("before",)}
    assert {stack for _, stack in samples("-i", "my data")} == {("after",)}


def test_a_command_that_cannot_start_leaves_no_file():
    assert "absent" in record("--", "./absent", status=127).stderr
    assert os.listdir() == []


def test_samples_survive_a_probe_that_never_came():
    Path("perf.data").write_text("earlier")
    result = record(*CHECKSUM, "-e", "elwfp:absent", *loading("image.so", "--calls", 5),
                    status=TOOL_FAILED)
    assert "absent" in result.stderr and "perf.data.partial" in result.stderr
    assert Path("perf.data").read_text() == "earlier"
    assert len(samples("-i", "perf.data.partial")) == 5


@pytest.mark.parametrize("arguments, cause", [
    (["-e", "elwfp:checksun", *loading("image.so", "--calls", 1)], "checksum"),
    ([*CHECKSUM, "--filter", "di ==", *loading("image.so")], "di =="),
    (["-e", "no-such-event", "--", "touch", "ran"], "no-such-event"),
    (["--call-graph", "sideways", "--", "touch", "ran"], "sideways"),
    (["-F", 9, "-c", 9, "--", "touch", "ran"], "-F and -c"),
    (["-o", "absent/perf.data", "--", "touch", "ran"], "absent/perf.data"),
    (["-o", ".", "--", "touch", "ran"], "regular file"),
    (["--flamegraph", "absent/graph.html", "--", "touch", "ran"], "absent/graph.html"),
    (["-p", 4194303], "4194303"),
])
def test_bad_input_gets_one_line_and_changes_no_file(arguments, cause):
    Path("perf.data").write_text("earlier")
    assert cause in refusal("record", "-N", *arguments)
    assert os.listdir() == ["perf.data"]
    assert Path("perf.data").read_text() == "earlier"
