# SPDX-License-Identifier: GPL-2.0
"""Profiles of a node that is given no flags, beside what the program and V8 say of it."""

import json
import re
from collections import Counter
from itertools import dropwhile
from pathlib import Path

import pytest

from recordings import TRUNCATED, profile, samples, stock
from runtimes import SOURCES, installed, versions

pytestmark = pytest.mark.host

STAGES = SOURCES / "stages.js"
# On a busy machine the program could otherwise end before its optimised code is ready.
AT_ONCE = ["--no-concurrent-recompilation"]
CALLERS = ("handle", "serve", "")


@pytest.fixture(params=versions("20", "22", "24"))
def node(request):
    return installed("node", request.param)


def own_functions(stack):
    """The frames of stages.js, without their tier and place."""
    return tuple(found[1] for frame in stack
                 if (found := re.match(r"JS:[~^+*]'?(\w*) \S*stages\.js:", frame)))


def recorded_stacks():
    return [stack for _, stack in samples("--max-stack", "4096")]


def test_launched_stacks_are_whole_and_name_what_is_interpreted(node):
    profile("-g", "--", node, *AT_ONCE, STAGES)
    working = [stack for stack in recorded_stacks()
               if {"parse", "render"} & {*own_functions(stack)}]
    assert len(working) > 100
    assert sum(TRUNCATED not in stack for stack in working) >= 0.95 * len(working)
    whole = [stack for stack in working if own_functions(stack)[-3:] == CALLERS]
    assert len(whole) >= 0.95 * len(working)
    assert all(any(frame.startswith("JS:~Module._compile ") for frame in stack) for stack in whole)
    assert [path.name for path in Path().iterdir() if path.suffix == ".log"] == []


def test_attached_stacks_agree_with_v8s_own_profiler(node, workload):
    running = workload(node, *AT_ONCE, "--cpu-prof", "--cpu-prof-name=v8.json", STAGES, "--wait")
    maps = Path(f"/proc/{running.pid}/maps")
    code = [line for line in maps.read_text().splitlines() if " r-xp " in line]
    profile("-g", *running.drive())
    assert [line for line in maps.read_text().splitlines() if " r-xp " in line] == code
    running.finish()

    # A stripped node has no name for the builtin through which it enters JavaScript.
    stacks = [stack for stack in recorded_stacks()
              if re.search("Builtins_JSEntry|v8::Function::Call", " ".join(stack))]
    ours = Counter(map(own_functions, stacks))
    named = sum(n for stack, n in ours.items() if stack[-2:] == CALLERS[-2:])
    assert named >= 0.9 * len(stacks) > 100
    assert ours["mix", "parse", *CALLERS] and ours["mix", "render", *CALLERS]

    # Every stack of any weight is one of V8's, which has each function at the same line.
    nodes = {each["id"]: each for each in json.loads(Path("v8.json").read_text())["nodes"]}
    theirs, places = set(), set()

    def walk(each, callers):
        frame = each["callFrame"]
        if frame["url"].endswith(STAGES.name):
            callers = (frame["functionName"], *callers)
            places.add((frame["functionName"], frame["lineNumber"] + 1, frame["columnNumber"] + 1))
        theirs.add(callers)
        for child in each.get("children", []):
            walk(nodes[child], callers)

    walk(nodes[1], ())
    # V8 itself does not always show the innermost function that it has inlined.
    assert all({stack, stack[1:]} & theirs for stack, n in ours.items() if n > len(stacks) / 10)
    for name, line, column in places:
        shown = {frame for stack in stacks for frame in stack if own_functions([frame]) == (name,)}
        assert all(frame.endswith(f":{line}:{column}") for frame in shown)
    parsing, rendering = (sum(n for stack, n in ours.items() if name in stack)
                          for name in ("parse", "render"))
    assert 0.6 < parsing / (parsing + rendering) < 0.9


@pytest.mark.slow
@pytest.mark.parametrize("attached", [False, True])
def test_a_call_from_what_maglev_has_inlined_has_that_caller(attached, workload):
    command = [installed("node", "24"), *AT_ONCE, "--max-opt=2", STAGES]
    profile("-g", *(workload(*command, "--wait").drive() if attached else ["--", *command]))
    stacks = [stack for stack in recorded_stacks() if stack[1:2] and stack[1].startswith("JS:+")]
    # Only mix() calls Math.imul(), for which Maglev has no code of its own.
    callers = Counter(own_functions(stack)[:2] for stack in stacks
                      if stack[0] == "Builtins_MathImul")
    assert callers["mix", "parse"] > callers["mix", "render"] > 5
    # The first samples of a new script, and the last before an exit, have only the map's names.
    assert callers["mix", "parse"] + callers["mix", "render"] > 0.7 * callers.total()


def test_sparkplugs_code_is_named_in_a_recording_without_stacks(node, workload):
    running = workload(node, "--max-opt=1", STAGES, "--wait")
    profile(*running.drive())
    assert {len(stack) for stack in recorded_stacks()} == {1}
    # A stripped node has no names for its own builtins.
    names = re.findall(r"JS:\^(?:mix|parse|render) |\[unknown\] (?!\S*/libnode)",
                       stock("script", "-F", "ip,sym,dso"))
    # What was sampled before the script was first read has no name, however long that took.
    later = list(dropwhile(lambda name: not name.startswith("JS:"), names))
    assert len(later) > 20
    assert sum(name.startswith("JS:") for name in later) > 0.8 * len(later)


def test_a_builtin_is_not_taken_for_the_frame_that_stood_there_before(node, workload):
    running = workload(node, "--max-opt=0", SOURCES / "leftovers.js")
    profile("-g", *running.drive())
    seen = Counter()
    for stack in recorded_stacks():
        shown = " ".join(stack)
        seen.update(re.findall(r"JS:~(earlier|visit) ", shown))
        # It calls nothing.
        assert not re.search(r"(visit|Builtins_Array|Json|Reflect).*JS:~earlier ", shown)
    assert seen["earlier"] > 50 and seen["visit"] > 5


def test_a_function_that_takes_a_dead_ones_memory_never_names_its_samples(node, workload):
    running = workload(node, "--expose-gc", SOURCES / "shortlived.js", "times.json")
    profile("-g", *running.drive())
    running.finish()
    times = json.loads(Path("times.json").read_text())
    named = 0
    for sample in stock("script", "--ns", "-F", "time,ip,sym").split("\n\n"):
        for name in re.findall(r"JS:\W+(brief\d+) ", sample):
            start, end = times[name]
            assert start <= float(sample.split(":")[0]) <= end, sample
            named += 1
    assert named
