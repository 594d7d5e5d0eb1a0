# SPDX-License-Identifier: GPL-2.0
"""--by and --latency on a system call whose string is not resident, or is not there at all."""

from bpf_objects import CALLER, stat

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
