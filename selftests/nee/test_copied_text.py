# SPDX-License-Identifier: GPL-2.0
"""Text that a program swaps for a copy at the same address is still its file's."""

import re
import shutil
import signal
import subprocess
from collections import Counter

import pytest

from harness import own_count, refusal
from recordings import record, samples
from targets import SWAP_TEXT, TARGETS, UPROBE, WORK, host, on_both, read_rows, stat

ROUTES = ["remap", "refill", "memfd"]


@on_both
@pytest.mark.parametrize("source", ["memory", "file"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_launched_program_is_counted_through_the_swap(place, route, source):
    run = stat(*WORK, "--", SWAP_TEXT, "call 2", f"{route} {source}", "call 5")
    assert run.rows == [(7, None)]


@host
@pytest.mark.parametrize("ending", ["call 0", "spin 300000000", "exec"])
def test_a_refill_that_stays_writable_is_never_taken_for_exact(ending):
    [(count, why)] = stat(*WORK, "--", SWAP_TEXT, "call 2", "overwrite", "call 5", ending).rows
    assert why or count == 7 + ending.startswith("spin")


@host
@pytest.mark.parametrize("route", [*ROUTES, "all"])
def test_attaching_after_the_swap(route, workload):
    target = workload(SWAP_TEXT)
    target.ask(route)
    assert stat(*WORK, *target.drive("call 5")).rows == [(5, None)]


@host
@pytest.mark.parametrize("order", ["remap file", "refill memory", "memfd file"])
def test_a_running_program_is_counted_through_the_swap(workload, order):
    target = workload(SWAP_TEXT)
    tool = workload("perf", "nee", "stat", "--json", "-o", "rows.json", *WORK, "-p", target.pid,
                    "--", "sh", "-c", "echo READY; cat")
    assert own_count("".join(map(target.ask, ["call 2", order, "call 5"]))) == 7
    tool.finish()
    assert read_rows() == [(7, None)] and own_count(target.ask("call 1")) == 1


@host
def test_a_swap_that_nothing_announces_marks_the_row(workload):
    target = workload(SWAP_TEXT)
    [(_, why)] = stat(*UPROBE, *WORK, *target.drive("remap file")).rows
    assert "ran a copy of its code" in why


@host
@pytest.mark.parametrize("route", ROUTES)
def test_samples_in_the_copy_have_names(route):
    record("-e", "cpu-clock:u", "--", SWAP_TEXT, route, "spin 50000000")
    assert Counter(sample.stack for sample in samples()).most_common(1)[0][0] == ("work",)


@pytest.mark.parametrize("options", [(), pytest.param((), marks=host),
                                     pytest.param(UPROBE, marks=host)],
                         ids=["guest", "host", "uprobe"])
def test_a_copy_at_another_address_is_healed(options):
    [(count, why)] = stat(*options, *WORK, "--", SWAP_TEXT, "call 2", "elsewhere", "call 3").rows
    assert count == 5 and "runs a copy of this code" in why


@host
@pytest.mark.parametrize("order, exact", [*((route, True) for route in ROUTES), ("unseen", False)])
def test_code_that_is_seen_to_be_copied_is_exact_only_if_the_copy_replaces_it(order, exact):
    run = stat(*WORK, "--", TARGETS / "swap_openly", "call 2", order, "call 5")
    [(count, why)] = run.rows
    assert count == 7 and "used 1 debug register" in run.stderr
    assert why is None if exact else "copies of this code" in why


@host
def test_a_jump_goes_before_it_can_be_copied_into_memory_that_is_executable():
    run = stat(*WORK, "--", SWAP_TEXT, "call 2", "unseen", "call 5")
    [(count, why)] = run.rows
    assert count == 7 and "copies of this code" in why and "1 debug register" in run.stderr


@host
def test_a_process_that_has_such_memory_gets_no_jump_that_it_could_copy(workload):
    target = workload(SWAP_TEXT)
    target.ask("unseen")
    assert "may copy that code" in refusal("stat", "--backend", "jump", *WORK, "-p", target.pid)
    run = stat(*WORK, "-e", "elwfp:obey", *target.drive("unseen"))
    assert own_count(run.stdout) == 0 and run.rows[1] == (1, None)


@host
def test_node_survives_copying_its_interpreter():
    files = re.findall(r"/\S*libnode\S*", subprocess.getoutput(f"ldd {shutil.which('node')}"))
    if "no symbols" in subprocess.getoutput(f"nm {(*files, shutil.which('node'))[0]} | head -1"):
        pytest.skip("this node is stripped")
    run = stat("-e", "elwfp:Builtins_InterpreterEntry*", "--", "node",
               "--interpreted-frames-native-stack", "-p", "6 * 7")
    assert run.stdout == "42\n" and "copies of this code" in run.rows[0][1]


@host
def test_a_death_at_a_breakpoint_that_was_copied_unseen_is_reported():
    run = stat(*UPROBE, *WORK, "--", SWAP_TEXT, "call 2", "unseen", status=128 + signal.SIGTRAP)
    assert "probably because it copied this probe's breakpoint" in run.stderr
    assert "(swap_text) died of SIGTRAP" in run.rows[0][1]


@host
def test_a_death_at_the_programs_own_breakpoint_is_not():
    run = stat(*UPROBE, *WORK, "--", SWAP_TEXT, "call 2", "trap", status=128 + signal.SIGTRAP)
    assert run.rows == [(2, None)] and "SIGTRAP" not in run.stderr
