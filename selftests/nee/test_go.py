# SPDX-License-Identifier: GPL-2.0
"""Go's names, with and without a symbol table, and its arguments."""

import collections
import re
import subprocess

import pytest

from harness import BUILD, TOOL_FAILED, count, perf, refusal
from traces import trace

PROGRAMS = BUILD / "selftests/debuginfo"
PLAIN = PROGRAMS / "go-plain"
STRIPPED = [PROGRAMS / "go-stripped", PROGRAMS / "go-stripped-pie"]
CALLS = 25

# For each function, some of its arguments and then some of its results.
VALUES = {
    "mixed": ({"count": -7, "name": "oolong", "fresh": True, "small": 200}, {"retval": 201}),
    "structure": ({"p.x": -1, "p.y": 2, "p.tag": "north", "after": 1},
                  {"retval.x": 2, "retval.y": -1, "retval.tag": "orth"}),
    "spilled": ({"a": 1, "h": 8, "text": "stack", "last": 9, "over": -10}, {"retval": 40}),
    "arrays": ({"pair": "0x200000001", "one": "0x3", "after": 4}, {}),
    "references": ({"items.len": 2, "items.cap": 5, "table": "0x0", "after": 6}, {"retval": 8}),
    "blanks": ({"kept": 2, "last": 4}, {"retval": 6}),
    "divide": ({"a": 17, "b": 5}, {"retval.quotient": 3, "retval.rest": 2}),
    "deferring": ({"n": 30}, {"retval.doubled": 60}),
    "pair": ({"n": 4}, {"retval.r0": "many"}),
    "meter.add": ({"amount": 12}, {}),
    "point.sum": ({"p.x": 1, "p.y": 2, "extra": 5}, {"retval": 8}),
    "least": ({"a": 3, "b": 4}, {"retval": 3}),
    "box.put": ({"item": "lid", "times": 2}, {}),
}


def first_values(events):
    first = {}
    for hit in trace("-e", ",".join(events), "--", PLAIN).hits:
        first.setdefault(hit["event"], hit["args"])
    return [first[event] for event in events]


@pytest.mark.host
@pytest.mark.parametrize("end, suffix", [(0, ""), (1, "%return")])
def test_arguments_and_results(end, suffix):
    found = first_values([f"elwfp:main.{name}{suffix}" for name in VALUES])
    for (name, wanted), values in zip(VALUES.items(), found):
        assert wanted[end].items() <= values.items(), name


def test_floats():
    mixed, structure, pair = first_values(
        ["elwfp:main.mixed", "elwfp:main.structure", "elwfp:main.pair%return"])
    assert (mixed["ratio"], structure["scale"], pair["retval.r1"]) == (2.5, 0.25, 1.5)


@pytest.mark.host
@pytest.mark.parametrize("program", [PLAIN, *STRIPPED], ids=lambda path: path.name)
def test_names_as_they_are_typed(program):
    calls = {"main.mixed": CALLS, "main.(*meter).add": CALLS, "main.meter.add": CALLS,
             "main.point.sum": CALLS, "main.least": 2 * CALLS, "main.(*box).put": CALLS}
    result = count("-e", ",".join(f"elwfp:{name}" for name in calls), "--", program)
    assert result.counts == list(calls.values())
    assert not any("inexact" in row for row in result.rows)


@pytest.mark.host
@pytest.mark.parametrize("program", STRIPPED, ids=lambda path: path.name)
def test_inlining_in_a_stripped_program_is_not_passed_over(program):
    [row] = count("-e", "elwfp:main.twice", "--", program).rows
    assert "inexact" in row
    result = count("-e", "elwfp:main.onlyInlined", "--", program, status=TOOL_FAILED)
    assert "inlined into main.main" in result.stderr


@pytest.mark.host
def test_a_stripped_program_has_the_symbols_that_it_lost(tmp_path):
    def functions(program):
        return set(re.findall(r"^.* main\..*$", perf("nee", "list", program).stdout, re.MULTILINE))

    subprocess.check_call(["strip", "-o", "stripped", PLAIN])
    # .gopclntab may abbreviate the names of generic functions.
    plain = {line for line in functions(PLAIN) if "[" not in line}
    assert len(plain) > 10 and plain <= functions(tmp_path / "stripped")


@pytest.mark.host
@pytest.mark.parametrize("program", [PLAIN, STRIPPED[0]], ids=lambda path: path.name)
def test_numbered_arguments_are_gos_registers(program):
    result = trace("-e", "elwfp:main.spilled", "--fetch", "a=$arg1:s64,h=$arg8:s64,last=$arg9:s64",
                   "--", program)
    assert result.values == [{"a": 1, "h": 8, "last": 9}] * CALLS


@pytest.mark.host
def test_numbered_arguments_of_assembly_are_refused():
    assert "Go assembly" in refusal("trace", "-e", "elwfp:runtime.memmove", "--fetch", "$arg1",
                                    "--", STRIPPED[0])


@pytest.mark.host
def test_a_call_that_grows_the_stack_counts_once():
    result = count("-e", "elwfp:main.descend", "--", BUILD / "selftests/latency/grows")
    assert (result.counts, result.inexact) == ([200], [False])


@pytest.mark.host
def test_a_profile_of_a_stripped_program():
    perf("nee", "record", "-e", "cpu-clock:u", "--", STRIPPED[0], "long")
    names = [line.split()[-1] for line in perf("script", "-F", "ip,sym").stdout.splitlines()]
    assert collections.Counter(names).most_common(1)[0][0] == "main.spin"
