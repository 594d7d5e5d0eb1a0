# SPDX-License-Identifier: GPL-2.0
"""A stack that outgrows its dump is repaired, or else ends in [truncated]."""

import re

import pytest

from recordings import (DWARF, PROFILES, STACKS, STACKS_FP, TRUNCATED, profile, samples, spinning,
                        stacks_to_main)

pytestmark = pytest.mark.host


def to_main(found):
    assert not any(TRUNCATED in stack for _, stack in found)
    return stacks_to_main(found)


@pytest.mark.parametrize("call_graph", ["dwarf", "fp"])
@pytest.mark.parametrize("arguments, callers", [
    (["roomy"], ("roomy",)),
    (["descend", 100], ("descend",) * 101),
])
def test_frame_pointers_go_on_where_the_dump_ends(call_graph, arguments, callers):
    profile("--call-graph", {"dwarf": "dwarf,512"}.get(call_graph, "fp"), "--", STACKS_FP,
            *arguments)
    assert to_main(spinning()) == {("spin", "work", *callers, "main")}


@pytest.mark.parametrize("call_graph", ["dwarf", "fp"])
def test_the_start_of_a_thread_is_a_root(call_graph):
    profile("--call-graph", call_graph, "--", STACKS_FP, "thread")
    [stack] = to_main(spinning())
    assert stack[:4] == ("spin", "work", "roomy", "in_thread") and len(stack) <= 6


@pytest.mark.parametrize("program, call_graph, arguments, known", [
    (STACKS, "dwarf", ["roomy"], {"roomy"}),
    (STACKS, "dwarf", ["descend", 2000], {"descend"}),
    (STACKS_FP, "dwarf", ["descend", 2000], {"descend"}),
    (STACKS_FP, "fp", ["descend", 200], {"descend"}),
    (STACKS, "fp", ["descend", 50], {"descend"}),
])
def test_what_cannot_be_repaired_is_marked_and_counted(program, call_graph, arguments, known):
    result = profile("--call-graph", call_graph, "--", program, *arguments)
    for _, stack in spinning():
        assert stack[:2] == ("spin", "work") and stack[-1] == TRUNCATED
        assert set(stack[2:-1]) == known
    found = samples("--max-stack", "4096")
    cut = sum(stack[-1] == TRUNCATED for _, stack in found)
    assert f"{cut} of {len(found)} stacks ({cut / len(found):.1%}) end in" in result.stderr


def test_earlier_samples_complete_a_stack_without_frame_pointers():
    result = profile(*DWARF, "--", STACKS, "stairs", 29)
    assert to_main(spinning()) == {("spin", "work", *("stair",) * depth, "main")
                                   for depth in range(1, 31)}
    assert re.search(r"\d+ of \d+ stacks .* completed from earlier samples", result.stderr)


@pytest.mark.parametrize("call_graph", ["dwarf", "fp"])
def test_the_root_of_a_goroutine_needs_no_unwind_tables(call_graph):
    profile("--call-graph", call_graph, "--", PROFILES / "stripped-go")
    stacks = {stack for _, stack in spinning("main.spin")}
    assert {stack[-3:] for stack in stacks} == {("main.main", "runtime.main", "runtime.goexit")}
