# SPDX-License-Identifier: GPL-2.0
"""Probes on Java methods, in a JVM that is given no flags for them."""

import re
from pathlib import Path

import pytest

from harness import json_lines, own_count, perf, refusal
from java import each_jdk, hide_field, java, own_counts, pretend_version
from latencies import events, latency, tally
from runtimes import count_calls

pytestmark = pytest.mark.host
METHODS = ["Tiers.once", "Tiers.small", "Tiers.turning", "Tiers.looping", "Tiers.locked",
           "Tiers.throwing", "Tiers.overloaded", "Tiers.shared", "Tiers$Late.negate",
           "java.lang.Runtime.freeMemory"]
# The program then waits for its compilers, and so goes through the same tiers however busy the
# machine is.
IN_STEP = "-Xbatch"
COMPILED = ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Values::*"]
TIERS = {"interpreter": [], "C1": [*COMPILED, "-XX:TieredStopAtLevel=1"],
         "C2": [*COMPILED, "-XX:-TieredCompilation"]}
TEXTS = ["bob", "café", "日本😀", "", None]


def traced(*arguments):
    perf("nee", "trace", "--json", "-o", "hits.json", *arguments)
    return [hit["args"] for hit in json_lines(Path("hits.json").read_text())]


@each_jdk
@pytest.mark.parametrize("flags", [[], [IN_STEP]], ids=["default", "in-step"])
def test_launched_counts_are_exact_through_every_tier(version, flags):
    run = count_calls(METHODS, "--", *java(version, *flags, "-Xlog:jit+compilation=debug:jit.log",
                                           "Tiers"))
    assert (run.counts, run.why) == (own_counts(run.stdout), {})
    if flags:
        compiled = Path("jit.log").read_text()
        assert re.search(r" 4 +Tiers::turning .*made not entrant", compiled)
        assert re.search(r"%.* Tiers::looping", compiled)


@each_jdk
def test_only_the_probed_method_is_kept_from_being_inlined(version):
    run = count_calls(["Tiers.small"], "--", *java(
        version, IN_STEP, "-XX:+UnlockDiagnosticVMOptions", "-XX:+PrintInlining", "Tiers"))
    assert re.search(r"Tiers::small .*disallowed by CompileCommand", run.stdout)
    assert re.search(r"Tiers::turning .* inline", run.stdout)
    assert "dontinline,Tiers::small" in run.stderr and "are not inlined" in run.stderr


@each_jdk
def test_a_call_is_timed_though_it_ends_in_another_tier(version):
    run = latency(*events(METHODS), "--", *java(version, IN_STEP, "Tiers"))
    own = own_counts(run.stdout)
    assert {name: tally(row) for name, row in run.rows.items()} == {
        name: {"timed": calls} for name, calls in own.items()}
    assert all(row["exact"] for row in run.rows.values())
    assert run.rows["Tiers.throwing"]["tail_calls"] >= own["Tiers.throwing"] // 4
    assert run.rows["Tiers.looping"]["p50_ns"] > 50_000


def test_a_glob_counts_each_method_and_its_returns():
    run = count_calls(["Tiers.lo*", "Tiers.lo*%return"], "--", *java("17", IN_STEP, "Tiers"))
    own = own_counts(run.stdout)
    assert set(run.counts.values()) == {own["Tiers.looping"] + own["Tiers.locked"]} and not run.why


def test_a_method_for_which_the_interpreter_has_no_room_is_marked():
    perf("nee", "stat", "--json", "-o", "rows.json", "--by", "symbol", "-e",
         "elwfp:java.util.TreeMap.*", "--", *java("17", "Tiers"))
    assert "the interpreter has no room" in Path("rows.json").read_text()


@each_jdk
def test_an_attached_count_is_marked_and_names_the_callers(version, workload):
    running = workload(*java(version, IN_STEP, "Tiers", "wait"))
    run = count_calls(["Tiers.small", "Tiers.once", "java.lang.Runtime.freeMemory"],
                      *running.drive())
    own = own_counts(run.stdout)
    assert run.counts["Tiers.small"] < own["Tiers.small"]
    assert re.search(r"inlined it into .*Tiers\.caller", run.why["Tiers.small"])
    assert "-XX:CompileCommand=dontinline,Tiers::small" in run.stderr
    assert run.counts["Tiers.once"] == 1
    # No native method is inlined.
    assert run.why.keys() == {"Tiers.small", "Tiers.once"}
    assert run.counts["java.lang.Runtime.freeMemory"] == own["java.lang.Runtime.freeMemory"]
    running.finish()


@each_jdk
def test_an_attached_count_is_exact_with_the_flag_that_is_advised(version, workload):
    running = workload(*java(version, "-XX:CompileCommand=quiet",
                             "-XX:CompileCommand=dontinline,Tiers::turning", "Tiers", "wait"))
    run = count_calls(["Tiers.turning"], *running.drive())
    assert (run.counts["Tiers.turning"], run.why) == (own_counts(run.stdout)["Tiers.turning"], {})
    running.finish()


def test_without_runtime_flags_a_count_is_marked():
    run = count_calls(["Tiers.small"], "--no-runtime-flags", "--", *java("17", "Tiers"))
    assert "inline" in run.why["Tiers.small"]


@each_jdk
def test_copies_of_a_class_that_are_unloaded_are_each_counted(version):
    run = count_calls(["*Copy*.applyAsInt"], "--", *java(version, "Unloading", 8))
    assert (list(run.counts.values()), run.why) == ([own_count(run.stdout)], {})


@each_jdk
@pytest.mark.parametrize("tier", TIERS)
def test_arguments_and_results(version, tier):
    names = ["Values.primitives", "Values.many", "Values.echo"]
    primitives, doubled, many, less, *texts = traced(
        *events(names), *events(names, "%return"), "--", *java(version, *TIERS[tier], "Values"))
    assert primitives == {"flag": True, "tiny": -2, "letter": 65, "small": -300, "plain": -70000,
                          "large": -1 << 40, "single": 1.5, "real": -2.25}
    reals = [number + 0.5 for number in range(9)]
    assert many == dict(zip("abcdefpqrstuvwxz", [1, 2, 3, 4, 5, -6, *reals, -9]))
    assert (doubled, less) == ({"retval": -4.5}, {"retval": -7})
    shown = [*TEXTS, "x" * 1000]
    assert texts[::2] == [{"query": text, "limit": index} for index, text in enumerate(shown)]
    assert texts[1::2] == [{"retval": text} for text in shown]
    assert json_lines(Path("hits.json").read_text())[-1]["truncated"] == ["retval"]


@pytest.mark.parametrize("tier", ["interpreter", "C1"])
def test_a_filter_on_the_result_is_exact(tier):
    run = count_calls(["Values.echo%return"], "--filter", 'retval == "bob"', "--",
                      *java("17", *TIERS[tier], "Values"))
    assert (list(run.counts.values()), run.why) == ([1], {})


@pytest.mark.parametrize("version, flag", [
    ("17", "-XX:-UseCompressedOops"), ("17", "-XX:-CompactStrings"),
    ("17", "-XX:-UseCompressedClassPointers"), ("17", "-XX:HeapBaseMinAddress=64g"),
    pytest.param("25", "-XX:-UseCompressedClassPointers", marks=pytest.mark.slow),
    pytest.param("25", "-XX:+UseCompactObjectHeaders", marks=pytest.mark.slow)])
def test_strings_in_each_layout_of_the_heap(version, flag):
    hits = traced("-e", "elwfp:Values.echo", "--", *java(version, flag, "Values"))
    assert [hit["query"] for hit in hits[:-1]] == TEXTS


def test_a_string_that_the_collector_may_be_moving_is_an_address():
    hits = traced("-e", "elwfp:Values.echo", "--", *java("17", "-XX:+UseZGC", "Values"))
    assert [hit["query"][:2] for hit in hits] == ["0x"] * 6


@pytest.mark.parametrize("tier", ["interpreter", "C2"])
def test_filters(tier):
    filters = {'query == "bob"': [0], 'query == "日本😀" || query == ""': [2, 3],
               "query == null": [4], 'query != "café" && limit < 3': [0, 2]}
    words = [word for text in filters for word in ("-e", "elwfp:Values.echo", "--filter", text)]
    hits = traced(*words, "--", *java("17", *TIERS[tier], "Values"))
    assert sorted(hit["limit"] for hit in hits) == sorted(sum(filters.values(), []))


def test_a_string_is_a_key_by_its_text():
    perf("nee", "stat", "--json", "-o", "rows.json", "--latency", "--by", "query,limit", "-e",
         "elwfp:Values.echo", "--", *java("17", "Values"))
    rows = json_lines(Path("rows.json").read_text())
    *whole, cut = sorted(rows, key=lambda row: row["limit"])
    assert [row["query"] for row in whole] == TEXTS
    assert set(cut["query"]) == {"x"} and cut["truncated"] == ["query"]


def test_a_class_without_names_has_numbered_arguments():
    assert traced("-e", "elwfp:Tiers$Late.negate", "--filter", "arg1 > -2", "--",
                  *java("17", "Tiers")) == [{"arg1": -1}]


def test_a_register_is_not_read_in_the_interpreter():
    run = count_calls(["Tiers.small"], "--filter", "esi >= 0", "--", *java("17", IN_STEP, "Tiers"))
    assert "name the argument instead" in run.why["Tiers.small"]


def test_an_unknown_version_has_only_its_compiled_calls_counted(workload):
    running = workload(*java("17", IN_STEP, "Tiers", "wait"))
    pretend_version(running.pid, 19)
    run = count_calls(["Tiers.looping"], *running.drive())
    assert re.search(r"layout of HotSpot \d+\.\S+ is not known", run.why["Tiers.looping"])
    running.finish()


def test_an_unknown_layout_is_refused_by_name_and_version(workload):
    running = workload(*java("17", "Tiers", "wait"))
    hide_field(running.pid, "_segmap")
    assert re.search(r"layout of HotSpot \d+\.\S+ is not known \(it has no CodeHeap::_segmap\)",
                     refusal("stat", "-e", "elwfp:Tiers.small", "-p", running.pid, "--", "true"))
    running.finish()


@pytest.mark.slow
def test_a_class_that_is_redefined_is_counted_or_marked(workload):
    """The flight recorder redefines a class so as to time its methods."""
    command = java("25", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Tiers::once",
                   "Tiers", "wait")
    running = workload(*command)
    redefine = f"{command[0].with_name('jcmd')} $1 JFR.start method-timing=Tiers::once >&2; "
    run = count_calls(["Tiers.once"], *running.drive(first=redefine))
    assert run.counts["Tiers.once"] == 1 or "after the code appeared" in run.why["Tiers.once"]
    running.finish()
