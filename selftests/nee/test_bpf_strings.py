# SPDX-License-Identifier: GPL-2.0
"""The strings of system calls, some of which are not resident or are not there at all."""

import re
from pathlib import Path

import pytest

from bpf_objects import CALLER, stat
from harness import json_lines, perf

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


def test_trace_says_who_opens_which_file():
    text = perf("nee", "trace", "-a", *OPENAT, "--filter", 'filename ~ "/no/such*"', "--",
                CALLER, "/no/such/file", 2, "/dev/null", 2).stdout
    assert re.findall(r"^ *(\S+) .* dfd: 0x\w*ffffff9c, filename: (.*), flags: 0x00000000, ", text,
                      re.MULTILINE) == [("caller", '"/no/such/file"')] * 2


@pytest.mark.slow
def test_trace_shows_what_a_child_runs_by_a_name_that_is_not_resident():
    rows = traced("-e", "syscalls:sys_enter_execve", "--", CALLER, "run", 2)
    assert [row["args"]["filename"] for row in rows] == ["/no/such/file", "/proc/self/exe"]
