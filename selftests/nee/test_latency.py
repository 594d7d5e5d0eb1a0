# SPDX-License-Identifier: GPL-2.0
"""perf nee stat --latency agrees with a program that times itself."""

import csv
import re

import pytest

from harness import json_lines, perf, refusal
from latencies import TIMED, assert_agrees, events, latency, own_calls, tally

FUNCTIONS = ["uneven", "recursive", "threaded", "jumps", "throws", "yields", "interrupted"]


def test_times_lie_between_the_programs_own():
    run = latency(*events(FUNCTIONS), "--", TIMED)
    for name in FUNCTIONS:
        assert_agrees(run.rows[name], own_calls(run.stdout, name))
    assert 0 < run.rows["uneven"]["probe_cost_ns"] < run.rows["uneven"]["max_ns"]
    assert run.rows["uneven"]["exact"] and not run.stderr


def test_a_filter_chooses_calls_at_their_entry():
    run = latency("-e", "elwfp:uneven", "--filter", "di >= 90",
                  "-e", "elwfp:jumps", "--filter", "di == 4 || di == 2", "--", TIMED)
    assert_agrees(run.rows["uneven"], own_calls(run.stdout, "uneven")[90:])
    assert tally(run.rows["jumps"]) == {"timed": 5, "abandoned": 5}


def test_text_has_percentiles_a_histogram_and_the_cost():
    text = perf("nee", "stat", "--latency", "-e", "task-clock,elwfp:jumps", "--", TIMED).stderr
    time = r"[\d.]+ [num]?s"
    assert re.search(rf"^ +15 +elwfp:jumps \(inexact: 15 calls were seen at one end only\)\n\n"
                     rf" +p50 {time} +p90 {time} +p99 {time} +max {time}", text, re.MULTILINE), text
    assert sum(map(int, re.findall(rf"{time} - {time} +(\d+) \|#* *\|", text))) == 15
    assert re.search(r" 15 +abandoned", text) and re.search(r"[\d.]+ msec task-clock", text)
    assert re.search(rf"own cost, {time} a call, has been taken off", text)


def test_csv_adds_columns_to_perfs(workload):
    run = perf("nee", "stat", "--latency", "-x,", *events(["brief", "uneven"]),
               *workload(TIMED, "--wait").drive("50"))
    called, idle = csv.reader(run.stderr.splitlines())
    assert called[:3] == ["50", "", "elwfp:brief"] and called[13:18] == ["0"] * 5
    assert [int(field) for field in called[7:11]] == sorted(int(field) for field in called[7:11])
    assert sum(int(bucket.split(":")[1]) for bucket in called[12].split()) == 50
    assert idle[0] == "0" and idle[7:13] == [""] * 6 and len(idle) == len(called) == 19


def test_intervals_add_up():
    run = perf("nee", "stat", "--latency", "--json", "-I", 20, "-e", "elwfp:uneven", "--", TIMED)
    # An interval can end before the program has been loaded.
    rows = [row for row in json_lines(run.stderr) if row["counter-value"] != "<not counted>"]
    assert len(rows) > 1 and sum(tally(row)["timed"] for row in rows) == 100


def test_calls_that_cross_the_ends_of_the_run_are_not_timed(workload):
    run = latency("-e", "elwfp:waiting", *workload(TIMED, "--wait").drive("0"))
    assert tally(run.rows["waiting"]) == {"timed": 0, "unfinished": 1, "unmatched": 1}
    assert run.rows["waiting"]["p50_ns"] is None


@pytest.mark.slow
def test_lost_hits_are_counted(workload):
    calls = 200_000
    *options, script, name, pid, line = workload(TIMED, "--wait").drive(calls)
    run = latency("--backend", "lwfp", "-e", "elwfp:brief", *options,
                  f"kill -STOP $PPID; {script}; kill -CONT $PPID", name, pid, line)
    seen = tally(run.rows["brief"])
    assert f"{seen['lost_hits']} hits were lost" in run.rows["brief"]["why"]
    assert sum(seen.values()) + seen["timed"] == 2 * calls


@pytest.mark.parametrize("arguments, cause", [
    (["-e", "elwfp:brief%return"], "leave out the %return"),
    (["-e", "elwfp:brief+4"], "leave out the +OFFSET"),
    (["-e", "elwfp:0x1000"], "needs elwfp:NAME"),
])
def test_what_cannot_be_timed_is_refused(arguments, cause):
    assert cause in refusal("stat", "--latency", *arguments, "--", TIMED)
