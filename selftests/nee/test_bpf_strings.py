# SPDX-License-Identifier: GPL-2.0
"""The strings of system calls, some of which are not resident or are not there at all."""

import re
from pathlib import Path

import pytest

from bpf_objects import CALLER, stat
from harness import json_lines, perf, refusal

OPENAT = ("-e", "syscalls:sys_enter_openat")
COLD = ("--", CALLER, "cold", 12, "open", 8)


def test_a_string_that_is_not_resident_is_read_when_the_call_exits():
    run = stat("--by", "filename", *OPENAT, *OPENAT, "--filter", 'filename == "/dev/zero"', *COLD)
    assert [(row["filename"], row["count"], row["exact"]) for row in run.rows] == [
        ("/dev/zero", 12, True), ("/dev/null", 6, True), ("/no/such/file", 2, True),
        ("/dev/zero", 12, True)]


def test_such_a_call_is_timed_too():
    [row] = stat("--latency", *OPENAT, "--filter", 'filename != "/dev/null"', *COLD).rows
    assert (row["count"], row["exact"]) == (14, True) and 0 < row["max_ns"] < 10**10


def test_a_hit_that_the_filter_cannot_judge_marks_the_row():
    [row] = stat("--by", "comm", *OPENAT, "--filter", 'filename != "/dev/null"', "--",
                 CALLER, "wild", 3, "open", 8).rows
    assert (row["count"], row["exact"]) == (2, False) and "3 hits" in row["why"]


# What "cold 3 open 8" passes each filter with. The first three are not resident.
FILTERS = {'filename == "/dev/zero"': 3, 'filename ~ "/dev/*"': 9, "filename != '/dev/null'": 5,
           '!(filename.ustring ~ "*z[a-e]ro")': 8, 'filename ~ "!/dev/z*" || flags & 0100': 8,
           'filename ~ "*o" && flags > 0': 0, 'filename ~ "*o"&&(flags<=0||mode==1)': 3,
           'filename ~ "*o" && comm == "caller" && common_pid != 1': 3}


def test_the_kernels_own_filter_counts_such_strings_as_it_does_resident_ones():
    events = [word for text in FILTERS for word in (*OPENAT, "--filter", text)]
    for verb in "cold", "/dev/zero":
        run = stat(*events, "--", CALLER, verb, 3, "open", 8)
        assert run.counts == list(FILTERS.values())
        assert not [row for row in run.rows if "why" in row]


def test_a_string_that_never_comes_marks_the_count_if_it_matters():
    rows = stat(*OPENAT, "--filter", 'filename != "/dev/null"', *OPENAT, "--filter",
                'filename != "/dev/null" && flags == 1', "--", CALLER, "wild", 3, "open", 8).rows
    assert [(row["count"], row.get("why", "")[:6]) for row in rows] == [(2, "3 hits"), (0, "")]
    assert "in quotes: filename == <HERE>3" in refusal(
        "stat", *OPENAT, "--filter", "filename == 3", "--", "true")


def test_record_says_how_many_such_calls_it_lacks():
    summary = perf("nee", "record", "-N", *OPENAT, "--filter", 'filename ~ "/dev/*"', *COLD).stderr
    if "(18 samples)" in summary:  # Linux 7.3 pages the strings in by itself
        assert "inexact" not in summary
    else:
        assert "(6 samples)" in summary and "(inexact: 12 hits were missed" in summary


def traced(*arguments):
    perf("nee", "trace", "--json", "-o", "trace", *arguments)
    return json_lines(Path("trace").read_text())


def test_trace_shows_each_calls_own_strings():
    long_name, odd_name = "n" * 5000, 'a,"b"\033'
    rows = traced(*OPENAT, "-e", "syscalls:sys_enter_write", "--", CALLER, "cold", 3, "open", 4,
                  "wild", 1, long_name, 1, odd_name, 1)
    assert [row["args"]["filename"] for row in rows if "filename" in row["args"]] == [
        *["/dev/zero"] * 3, "/no/such/file", *["/dev/null"] * 3, None, long_name[:4096], odd_name]
    assert [row["truncated"] for row in rows if "truncated" in row] == [["filename"]]
    assert rows[-1]["args"]["buf"].startswith("0x")


def test_trace_filters_by_such_strings():
    rows = traced(*OPENAT, "--filter", 'filename ~ "/dev/*"', *OPENAT, "--filter",
                  'filename ~ "/no/*"', "--", CALLER, "open", 2, "cold", 2, "/dev/full", 1)
    assert [row["args"]["filename"] for row in rows] == [
        "/no/such/file", "/dev/null", "/dev/zero", "/dev/zero", "/dev/full"]


def test_trace_says_who_opens_which_file():
    text = perf("nee", "trace", "-a", *OPENAT, "--filter", 'filename ~ "/no/such*"', "--",
                CALLER, "/no/such/file", 2, "/dev/null", 2).stdout
    assert re.findall(r"^ *(\S+) .* dfd: 0x\w*ffffff9c, filename: (.*), flags: 0x00000000, ", text,
                      re.MULTILINE) == [("caller", '"/no/such/file"')] * 2


@pytest.mark.slow
def test_trace_shows_what_a_child_runs_by_a_name_that_is_not_resident():
    rows = traced("-e", "syscalls:sys_enter_execve", "--", CALLER, "run", 2)
    assert [row["args"]["filename"] for row in rows] == ["/no/such/file", "/proc/self/exe"]
