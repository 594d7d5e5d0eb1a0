# SPDX-License-Identifier: GPL-2.0
"""Finds out what works on each runtime, given no flags, and compares that with the table that
opens the manual's page on runtimes.

Each program in selftests/runtimes/abilities prints READY and reads a line. If that is "spin",
outer() calls spin() for a third of a second. Then it calls hot(4242) 300 times, and says so.
"""

import re
from pathlib import Path

import pytest

from harness import BUILD, TOOL_FAILED, json_lines, own_count, perf
from recordings import CLOCK, DWARF, record, samples
from runtimes import BUILT, DOTNET_ENV, SOURCES, compile_dotnet, compile_erlang, installed

pytestmark = pytest.mark.host
PROGRAMS = SOURCES / "abilities"
MANUAL = BUILD.parent / "Documentation/tools/perf-nee/runtimes.rst"
IN_CI = {("node", "20"), ("OpenJDK", "17"), ("Python", "3.11"), ("Ruby", "3.1"), ("PHP", "8.2"),
         ("Erlang", "25")}
COMMANDS = {
    "node": lambda version: [installed("node", version), PROGRAMS / "hot.js"],
    "OpenJDK": lambda version: [installed("java", version), "-cp", BUILT, "Hot"],
    "Python": lambda version: [installed("python3", version), PROGRAMS / "hot.py"],
    "Ruby": lambda version: [installed("ruby", version), PROGRAMS / "hot.rb"],
    "PHP": lambda version: [installed("php", version), PROGRAMS / "hot.php"],
    "Erlang": lambda version: compile_erlang(PROGRAMS / "abilities.erl", version),
    "Julia": lambda version: [installed("julia", version), PROGRAMS / "hot.jl"],
    ".NET": lambda version: compile_dotnet(PROGRAMS / "Hot.cs", Path.cwd()),
}


def table():
    """A parameter for each version in each row, with the row's eight cells."""
    rows = MANUAL.read_text().split("\n\nThe cells")[0].splitlines()
    found = []
    for runtime, versions, *cells in (re.split(r" {2,}", row) for row in rows if "  " in row):
        for version in versions.split(", ") if runtime in COMMANDS else []:
            marks = [] if (runtime, version) in IN_CI else [pytest.mark.slow]
            found.append(pytest.param(runtime, version, cells, id=runtime + version, marks=marks))
    assert {each.values[0] for each in found} == COMMANDS.keys()
    return found


def has(name, frames):
    return any(re.search(rf"(?<![a-z])(?<!_raw_){name}(?![a-z])(?!_lock)", each) for each in frames)


def profile(target):
    words, options = target("spin")
    run = record(*CLOCK, *DWARF, *words, **options)
    stacks = [stack for _, stack in samples() if has("spin", stack)]
    if len(stacks) < 50:
        assert "lacks a runtime's own functions" in run.stderr
        return "no"
    assert "lacks" not in run.stderr and ("warning" not in run.stderr or words[0] == "-p")
    return "stacks" if sum(has("outer", each) for each in stacks) > 0.9 * len(stacks) else "names"


def count(target, event, *more):
    words, options = target("")
    run = perf("nee", "stat", "--json", "-o", "row.json", *more, "-e", event, *words,
               status=None, **options)
    if run.returncode == TOOL_FAILED:
        return "no"
    row, = json_lines("".join(re.findall(r"^\{.*", Path("row.json").read_text(), re.MULTILINE)))
    counted, own = int(float(row["counter-value"])), own_count(run.stdout)
    # That traps blur the times of short calls is true of any code.
    exact = row["exact"] or re.fullmatch("its times are rough[^;]*", row["why"])
    assert counted == own if exact else counted <= own, run.stderr
    # What the tool launches itself loses no call of a plain function, even if it cannot be sure.
    assert counted == own or words[0] == "-p", run.stderr
    return "exact" if exact else "marked"


def arguments(target, event):
    words, options = target("")
    run = perf("nee", "trace", "-o", "hits", "-e", event, *words, status=None, **options)
    shown = run.returncode != TOOL_FAILED and re.search(r"=4242\b", Path("hits").read_text())
    return "yes" if shown else "no"


def abilities(target, event):
    counts = count(target, event)
    if counts == "no":
        return [profile(target), "no", "no", "no"]
    return [profile(target), counts, count(target, event, "--latency"), arguments(target, event)]


@pytest.mark.parametrize("runtime, version, cells", table())
def test_the_table_is_true(runtime, version, cells, workload, monkeypatch):
    for name, value in DOTNET_ENV.items():
        monkeypatch.setenv(name, value)
    command = COMMANDS[runtime](version)

    def launched(line):
        return ["--", *command], {"input": line + "\n"}

    def attached(line):
        return workload(*command, *["warm"] * (runtime in ("node", "OpenJDK"))).drive(line), {}

    event = "elwfp:Hot.hot" if runtime == "OpenJDK" else "elwfp:hot"
    assert abilities(launched, event) + abilities(attached, event) == cells
