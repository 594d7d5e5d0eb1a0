# SPDX-License-Identifier: GPL-2.0
"""-r, -I, --by and --latency combine, and a row that may be wrong says so in every format."""

import csv
import itertools
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from bpf_objects import stat
from harness import BUILD, TIMEOUT, TOOL_FAILED, count, json_lines, perf
from traces import trace

REQUESTS = BUILD / "selftests/tallies/requests"
SERVE = ("-e", "elwfp:serve")
POLL = ("-e", "syscalls:sys_enter_poll")
MIX = ("--", REQUESTS, "read", 1, 6, "write", 20, 2)
MS = 1_000_000
MODES = {"-r": ("-r", 2), "-I": ("-I", 15), "--by": ("--by",), "--latency": ("--latency",)}
COMBINATIONS = [modes for size in range(5) for modes in itertools.combinations(MODES, size)]
# The filter cannot be evaluated for the two calls with a null pointer.
UNDECIDED = (*SERVE, "--fetch", "r=%di:string", "--filter", 'r == "read"',
             "--", REQUESTS, "read", 1, 5, "null", 0, 2)

host = pytest.mark.host


def without_notes(text):
    """Leaves out the lines that say which back end was used."""
    return [line for line in text.splitlines() if not re.search(r": used \d", line)]


def check_combination(modes, event, key):
    options = [word for mode in modes for word in (*MODES[mode], *[key][:mode == "--by"])]
    rows = stat(*options, *event, *MIX).rows
    runs = 2 if "-r" in modes else 1
    # Intervals are printed for each run, and totals are the mean of the runs.
    weight = 1 if "-I" in modes else runs

    calls = Counter()
    for row in rows:
        calls[row.get(key)] += row["count"] * weight
        assert ("interval" in row) == ("-I" in modes) and row.get("exact", True)
        assert ("variance" in row) == (weight > 1) and ("max_ns" in row) == ("--latency" in modes)
        if "--latency" in modes and row["count"]:
            assert sum(bucket["count"] for bucket in row["histogram"]) == row["count"] * weight
            assert row.get(key, 1) * MS <= row["mean_ns"] <= row["max_ns"]
    assert +calls == ({1: 6 * runs, 20: 2 * runs} if "--by" in modes else {None: 8 * runs})


@host
@pytest.mark.parametrize("modes", COMBINATIONS, ids="".join)
@pytest.mark.parametrize("event, key", [(SERVE, "ms"), (POLL, "timeout_msecs")],
                         ids=["probe", "tracepoint"])
def test_every_combination(modes, event, key):
    check_combination(modes, event, key)


@pytest.mark.parametrize("modes", [("-r", "--by"), tuple(MODES)], ids="".join)
def test_combinations_on_lwfp(modes):
    check_combination(modes, SERVE, "ms")


@host
def test_a_function_and_a_system_call_are_timed_in_one_run():
    serve, poll, faults = stat("--latency", "-e", "faults", *POLL, *SERVE, *MIX).rows
    assert (serve["count"], poll["count"], faults["event"]) == (8, 8, "faults")
    assert 20 * MS <= poll["max_ns"] <= serve["max_ns"] and "exact" not in faults


@host
def test_a_probe_by_a_string_and_by_its_thread():
    cpu = max(os.sched_getaffinity(0))
    run = stat("--by", "route,comm,cpu", *SERVE, "--", "taskset", "-c", cpu, REQUESTS,
               "a", 0, 1, "null", 0, 2, "b", 0, 3)
    assert [(row["route"], row["comm"], row["cpu"], row["count"]) for row in run.rows] == [
        ("b", "requests", cpu, 3), (None, "requests", cpu, 2), ("a", "requests", cpu, 1)]


@host
def test_a_key_that_a_run_lacks_counts_as_zero_there():
    script = f"[ -e once ] || {REQUESTS} rare 0 1; touch once; {REQUESTS} usual 0 4"
    rows = count("-r", 4, "--by", "route", *SERVE, "--", "sh", "-c", script).rows
    assert [(row[0], row[3], row[8]) for row in rows] == [
        ("4", "0.00%", "usual"), ("0.25", "100.00%", "rare")]


@host
def test_a_key_does_not_hide_a_member_of_the_row():
    [row] = stat("--by", "unit", *SERVE, "--fetch", "unit=%si:s32", "--", REQUESTS, "a", 1, 1).rows
    assert (row["unit"], row["args.unit"]) == ("", 1)


@host
def test_a_cut_string_says_so():
    command = ("--", REQUESTS, "x" * 1200, 0, 2, "short", 0, 1)
    cut, whole = stat("--by", "route", *SERVE, *command).rows
    assert (cut["route"], cut["truncated"]) == ("x" * 127, ["route"]) and "truncated" not in whole
    assert [row[7] for row in count("--by", "route", *SERVE, *command).rows] == [
        "x" * 127 + "...", "short"]
    hits = trace(*SERVE, "--fetch", "r=%di:string,%si", *command).hits
    assert [(len(hit["args"]["r"]), hit.get("truncated")) for hit in hits] == [
        (1000, ["r"]), (1000, ["r"]), (5, None)]


@host
@pytest.mark.parametrize("options", [(), ("-I", 60000), ("-r", 2), ("--by", "comm"),
                                     ("--latency",)], ids=str)
def test_the_mark_in_each_format(options):
    run = stat(*options, *UNDECIDED)
    [row] = run.rows
    assert (row["count"], row["exact"]) == (5, False) and "could not be read" in row["why"]
    assert not without_notes(run.stderr)

    text = perf("nee", "stat", *options, *UNDECIDED).stderr
    assert re.search(rf" 5 +elwfp:serve.* \(inexact: {re.escape(row['why'])}\)", text)
    assert text.count("could not be read") == 1

    marked, exact = count(*options, *UNDECIDED), count(*options, *SERVE, *MIX)
    unit = 6 + (options[:1] in [("-I",), ("-r",)])
    assert (marked.rows[0][unit], exact.rows[0][unit]) == ("inexact", "")
    assert len(marked.rows[0]) == len(exact.rows[0])
    assert without_notes(marked.stderr) == [f"perf nee: elwfp:serve (inexact: {row['why']})"]


@host
def test_a_trace_ends_with_the_mark():
    run = trace(*UNDECIDED)
    [mark] = json_lines("\n".join(without_notes(run.stderr)))
    assert len(run.hits) == 5 and (mark["event"], mark["exact"]) == ("elwfp:serve", False)
    assert without_notes(perf("nee", "trace", *UNDECIDED).stderr) == [
        f"perf nee: elwfp:serve (inexact: {mark['why']})"]
    assert not without_notes(trace(*SERVE, *MIX).stderr)


@host
def test_calls_that_do_not_return_mark_only_their_key():
    good, bad = stat("--latency", "--by", "route", *SERVE, "--", REQUESTS,
                     "read", 1, 2, "fail", 0, 3, "read", 1, 2).rows
    assert (good["route"], good["count"], good["exact"]) == ("read", 4, True)
    assert (bad["route"], bad["abandoned"], bad["why"]) == (
        "fail", 3, "3 calls were seen at one end only")


@host
@pytest.mark.parametrize("options", [("--by", "ms", *SERVE), ("--by", "ms", "--latency", *SERVE),
                                     ("--by", "timeout_msecs", *POLL)], ids=str)
def test_keys_that_do_not_fit_are_summed_and_marked(options):
    run = stat("-M", 2, *options, "--", REQUESTS, "a", 1, 2, "a", 2, 1, "a", 3, 3, "a", 4, 1)
    assert [(row[options[1]], row["count"], row["map_full"], row["exact"]) for row in run.rows] == [
        (1, 2, False, True), (2, 1, False, True), (None, 4, True, False)]
    assert run.rows[2]["why"].startswith("4 hits were left without a key")
    assert not without_notes(run.stderr)


@host
def test_lost_hits_are_counted_in_the_mark():
    calls = 400_000
    [row] = stat("--by", "route", *SERVE, "--", REQUESTS, "stall", 0, 0, "x" * 127, 0, calls).rows
    assert row["count"] + int(re.fullmatch(r"(\d+) hits were lost", row["why"])[1]) == calls


@host
@pytest.mark.parametrize("tool", [("stat", "-I", 10), ("stat",), ("trace",)], ids=str)
def test_the_command_outlives_the_output(tool):
    job = ("--", "sh", "-c", f"{REQUESTS} read 20 10; touch finished; exit 3")
    run = perf("nee", *tool, "-o", "/dev/full", *SERVE, *job, status=TOOL_FAILED)
    assert re.fullmatch(r"perf nee: cannot write the \w+: No space left on device\n", run.stderr)
    Path("finished").unlink()

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed:
        run = subprocess.run(["perf", "nee", *map(str, (*tool, *SERVE, *job))], timeout=TIMEOUT,
                             stdout=closed, stderr=closed if "stat" in tool else subprocess.PIPE)
    assert run.returncode == 3 and not run.stderr and Path("finished").exists()


@host
def test_each_repeated_command_still_dies_of_a_closed_pipe():
    run = perf("nee", "stat", "-r", 2, "-x,", "-e", "faults", "--", "sh", "-c",
               "sh -c 'kill -PIPE $$'; echo $?")
    assert run.stdout.split() == [str(128 + signal.SIGPIPE)] * 2
    assert len(list(csv.reader(run.stderr.splitlines()))) == 1
