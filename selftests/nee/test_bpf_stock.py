# SPDX-License-Identifier: GPL-2.0
"""--bpf programs on probes without LWFP, and their ring and perf buffers in a trace."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from bpf_objects import CALLER, fixture, stat
from harness import TIMEOUT, json_lines, perf, refusal
from recordings import record, samples

pytestmark = [pytest.mark.host, pytest.mark.skipif(os.geteuid(), reason="BPF needs root")]

PAINTING = ("--", CALLER, "paint", 120)
CALLS = [(call % 3 - 1, ["red", "green", "red", ""][call % 4]) for call in range(120)]
each_backend = pytest.mark.parametrize("backend", ["uprobe", "breakpoint"])


@each_backend
def test_a_program_runs_after_the_filter_and_drops_hits(backend):
    run = stat("--backend", backend, "-e", "elwfp:paint", "--filter", "si != 0", *fixture("paint"),
               *PAINTING)
    passed = [shade for shade, colour in CALLS if colour]
    assert run.maps["calls"] == len(passed) and run.counts == [passed.count(1)]
    assert f"{len(passed) - passed.count(1)} hits were dropped" in run.stderr
    assert {key["colour"] for key, _ in run.maps["strokes"]} == {"red", "green"}


@each_backend
def test_programs_keep_their_functions_context_and_fetched_values(backend):
    run = stat("--backend", backend, "-e", "elwfp:paint", "--fetch", "+0(%si):string",
               *fixture("linked"), *PAINTING, "shades", 10)
    assert run.counts == [sum(shade != 0 and colour == "red" for shade, colour in CALLS)]
    assert run.maps == {"shades": 45, "reds": 60, "absent": 130, "loops": 390, "stacks": 130,
                        "cookies": 130}


def test_a_tail_call_gives_the_verdict():
    assert stat("-e", "elwfp:paint", *fixture("relay"), *PAINTING).counts == [40]


@each_backend
def test_usdt_arguments_reach_libbpfs_macros(backend):
    run = stat("--backend", backend, "-e", "usdt:caller:tick", *fixture("tick"), "--", CALLER,
               "tick", 40)
    assert run.counts == [10] and run.maps == {"sums": [60, -100, -40], "arguments": 3}


@pytest.mark.parametrize("option", [("--latency",), ("--by", "comm")])
def test_a_program_beside_a_tally_drops_nothing(option):
    run = stat(*option, "-e", "elwfp:paint", *fixture("paint"), *PAINTING)
    assert run.counts == [120] and run.maps["calls"] == 120


def test_record_has_only_the_samples_that_the_program_keeps():
    assert " calls = 120\n" in record(*fixture("paint"), *PAINTING).stderr
    assert samples() == [("elwfp:paint", ("paint",))] * 40


def test_a_jump_cannot_run_a_program():
    assert "cannot run BPF" in refusal("stat", "--backend", "jump", *fixture("paint"), *PAINTING)


def test_list_names_the_probe_of_a_program(workload):
    workload("perf", "nee", "stat", *fixture("linked"), "--", CALLER, "wait", 0)
    rows = json_lines(perf("nee", "list", "--json", "--bpf-prog", "by_registers").stdout)
    assert any("probe elwfp:paint" in row["attach_points"] for row in rows)


def test_records_are_typed_and_in_order_with_the_hits():
    run = perf("nee", "trace", "--json", "-o", "trace", *fixture("buffers"), *PAINTING)
    expected = []
    for call, (shade, colour) in enumerate(CALLS):
        expected += [("bpf:strokes", {"shade": shade, "colour": colour, "when": {"call": call}}),
                     ("bpf:tallies", {"call": call})]
        expected += [("bpf:notes", {"call": call, "text": colour})] * bool(colour)
        expected += [("bpf:strokes", {"value": ["0x1", "0x2", "0x3"]})] * (call == 0)
        expected += [("elwfp:paint", None)]
    rows = json_lines(Path("trace").read_text())
    assert [(row["event"], None if row["symbol"] else row["args"]) for row in rows] == expected
    pid = int(run.stdout.split()[-1])
    assert {(row["comm"], row["pid"], row["tid"]) for row in rows} == {("caller", pid, pid)}
    assert run.stderr.count("records of strokes are") == 1 and "inexact" not in run.stderr

    text = perf("nee", "trace", *fixture("buffers"), "--", CALLER, "paint", 2).stdout
    assert ' bpf:strokes: {shade=0, colour="green", when={call=1}}\n' in text


@pytest.mark.slow
def test_every_record_is_printed_or_counted_as_lost(spawn):
    calls = 200_000
    tool = spawn("perf", "nee", "trace", "-o", "trace", *fixture("buffers"), "--", CALLER,
                 "wait", 0, "shades", calls, "wait", 0, stderr=subprocess.PIPE)
    tool.stdout.readline()
    tool.send_signal(signal.SIGSTOP)
    print(file=tool.stdin, flush=True)
    tool.stdout.readline()
    tool.send_signal(signal.SIGCONT)
    errors = tool.communicate(timeout=TIMEOUT)[1]
    text = Path("trace").read_text()
    for name, written in ("strokes", calls + 1), ("tallies", calls):
        lost = int(re.search(rf"bpf:{name}\S* \(inexact: (\d+) records were lost", errors)[1])
        assert lost and text.count(f" bpf:{name}: ") + lost == written
