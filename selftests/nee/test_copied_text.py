# SPDX-License-Identifier: GPL-2.0
"""Text that a program swaps for a copy at the same address is still its file's."""

import signal
from collections import Counter

import pytest

from recordings import record, samples
from targets import SWAP_TEXT, UPROBE, WORK, host, on_both, stat

ROUTES = ["remap", "refill", "memfd"]


@on_both
@pytest.mark.parametrize("source", ["memory", "file"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_launched_program_is_counted_through_the_swap(place, route, source):
    assert stat(*WORK, "--", SWAP_TEXT, "call 2", f"{route} {source}", "call 5").rows == [(7, None)]


@host
@pytest.mark.parametrize("route", [*ROUTES, "all"])
def test_attaching_after_the_swap(route, workload):
    target = workload(SWAP_TEXT)
    target.ask(route)
    assert stat(*WORK, *target.drive("call 5")).rows == [(5, None)]


@host
def test_a_swap_that_nothing_announces_marks_the_row(workload):
    target = workload(SWAP_TEXT)
    [(_, why)] = stat(*WORK, *target.drive("remap file")).rows
    assert "ran a copy of its code" in why


@host
@pytest.mark.parametrize("route", ROUTES)
def test_samples_in_the_copy_have_names(route):
    record("-e", "cpu-clock:u", "--", SWAP_TEXT, route, "spin 50000000")
    assert Counter(sample.stack for sample in samples()).most_common(1)[0][0] == ("work",)


@host
def test_a_death_at_a_copied_breakpoint_is_reported():
    run = stat(*UPROBE, *WORK, "--", SWAP_TEXT, "call 2", "elsewhere", status=128 + signal.SIGTRAP)
    assert "probably because it copied this probe's breakpoint" in run.stderr
    assert "(swap_text) died of SIGTRAP" in run.rows[0][1]


@host
def test_a_death_at_the_programs_own_breakpoint_is_not():
    run = stat(*UPROBE, *WORK, "--", SWAP_TEXT, "call 2", "trap", status=128 + signal.SIGTRAP)
    assert run.rows == [(2, None)] and "SIGTRAP" not in run.stderr
