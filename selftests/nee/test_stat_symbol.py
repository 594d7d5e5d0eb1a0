# SPDX-License-Identifier: GPL-2.0
"""stat --by symbol, the probes' own cost, and what works without perf_event_open()."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import backends
from bpf_objects import stat
from graphs import APP, DENY_PERF, MS, NESTED, functions
from harness import BUILD, NODE, TIMEOUT, count, json_lines, own_count, perf

BY_SYMBOL = ("--by", "symbol")
SCENES = ("--", NESTED, "descend", 4, "half", 1, "clones", 3, "ticks", 1, "serve", 20, "rescue", 2)
CALLS = {"app::descend": 5, "app::leaf(int)": 3, "app::leaf(double)": 1, "app::scale": 6,
         "app::ticks": 1, "app::tick": 1, "app::serve": 1, "app::nap": 1, "app::rescue": 1,
         "app::fall": 3, "app::hand_on": 0, "app::suspend": 0, "app::spin": 0,
         "app::many": 0, "app::unused": 0}

host = pytest.mark.host


def by_name(run):
    return {row["symbol"]: row for row in run.rows}


@backends.on("jump", "lwfp", "uprobe")
def test_each_function_has_one_row_with_its_own_mark(backend):
    assert subprocess.check_output(["nm", NESTED], text=True).count("scaleEll.constprop") == 2
    run = stat(*backend, *BY_SYMBOL, *APP, *SCENES)
    assert {row["symbol"]: row["count"] for row in run.rows} == CALLS
    assert run.counts == sorted(CALLS.values(), reverse=True)
    assert {row["symbol"]: row["why"] for row in run.rows if not row["exact"]} == {
        "app::tick": "app::tick is inlined into app::ticks"}


@backends.on("breakpoint")
def test_debug_registers_tell_clones_from_overloads(backend):
    run = stat(*backend, *BY_SYMBOL, *functions("scale", "leaf"), *SCENES)
    assert [(row["symbol"], row["count"]) for row in run.rows] == [
        (name, CALLS[name]) for name in ("app::scale", "app::leaf(int)", "app::leaf(double)")]


@backends.on("jump", "lwfp", "uprobe")
def test_timed_functions_are_sorted_by_their_totals(backend):
    run = stat(*backend, "--latency", *BY_SYMBOL, *APP, *SCENES)
    rows, totals = by_name(run), [row["total_ns"] for row in run.rows]
    assert totals == sorted(totals, reverse=True)
    assert rows["app::nap"]["total_ns"] >= 19 * MS and rows["app::nap"]["exact"]
    assert rows["app::descend"]["count"] == 5 and rows["app::scale"]["count"] == 6
    assert abs(rows["app::scale"]["total_ns"] - 6 * rows["app::scale"]["mean_ns"]) <= 6
    assert rows["app::fall"]["why"] == "3 calls were seen at one end only"
    assert (rows["app::unused"]["p50_ns"], rows["app::unused"]["exact"]) == (None, True)
    assert '"counter-value" : "<not counted>"' in next(
        line for line in Path("stat.json").read_text().splitlines() if '"app::tick"' in line)


@host
def test_text_and_csv():
    text = perf("nee", "stat", "--latency", *BY_SYMBOL, *APP, *SCENES).stderr
    assert re.search(r"^ +calls +total +p50 +p90 +p99 +max +mean  elwfp:app::\*@nested$", text,
                     re.MULTILINE)
    assert re.search(r"^ +1( +[\d.]+ m?s){6}  app::nap$", text, re.MULTILINE), text
    run = count(*BY_SYMBOL, *APP, *SCENES)
    assert {row[7]: int(row[0]) for row in run.rows} == CALLS
    assert [row[7] for row in run.rows if row[6] == "inexact"] == ["app::tick"]
    assert "@nested  app::tick (inexact: app::tick is inlined" in run.stderr


@host
def test_text_sums_up_many_uncalled_functions():
    text = perf("nee", "stat", *BY_SYMBOL, "-e", "elwfp:pthread_attr_*@libc", "--", "true").stderr
    assert re.search(r" 0 +each of \d\d other functions", text) and "getstack" not in text


@host
def test_with_intervals_repeats_and_other_keys():
    calls = Counter()
    run = stat("-I", 20, *BY_SYMBOL, *functions("[dl]e*"), "--", NESTED,
               "descend", 2, "idle", 300, "descend", 3)
    for row in run.rows:
        calls[row["symbol"]] += row["count"]
    assert +calls == {"app::descend": 7, "app::leaf(int)": 2}
    assert len({row["interval"] for row in run.rows if row["symbol"] == "app::descend"}) >= 2

    assert by_name(stat("-r", 2, *BY_SYMBOL, *APP, *SCENES))["app::scale"]["count"] == 6
    run = stat("--by", "Symbol,tid", *functions("[dl]e*"), "--", NESTED, "threads", 2)
    assert [(row["Symbol"], row["count"]) for row in run.rows] == (
        [("app::descend", 3)] * 2 + [("app::leaf(int)", 1)] * 2)


@host
def test_a_cause_that_is_over_marks_only_its_own_interval():
    requests = BUILD / "selftests/tallies/requests"
    run = stat("-I", 50, "-e", "elwfp:serve", "--fetch", "r=%di:string", "--filter", 'r == "read"',
               "--", requests, "null", 0, 1, "read", 100, 4)
    assert [row["exact"] for row in run.rows].count(False) == 1 and run.rows[-1]["exact"]


@host
def test_the_tiers_of_a_script_share_a_row(workload):
    node = workload(NODE, "score.js", 5000, "--wait")
    assert len(re.findall(r"JS:[*^]'?score ", Path(f"/tmp/perf-{node.pid}.map").read_text())) == 2
    run = stat(*BY_SYMBOL, "-e", "elwfp:scor[e]@perf-map", *node.drive())
    assert [(row["symbol"], row["count"]) for row in run.rows] == [("score", own_count(run.stdout))]
    node.finish()


@backends.on("lwfp", "uprobe", "breakpoint")
def test_a_traps_cost_is_taken_off_and_what_is_left_is_marked(backend):
    run = stat(*backend, "--latency", *BY_SYMBOL, *functions("leaf"), "--", NESTED, "burst", 500)
    row = by_name(run)["app::leaf(int)"]
    assert row["count"] == 500 and row["p50_ns"] < 2 * row["probe_cost_ns"]
    assert "its times are rough" in row["why"]


@host
def test_a_debug_register_beside_a_loop_marks_the_row():
    run = stat(*backends.option("breakpoint"), "--latency", *functions("spin"), "--", NESTED,
               "spin", 1_000_000)
    assert run.rows[0]["why"].endswith("a debug register slows the loop beside it")
    run = stat(*backends.option("breakpoint"), "--latency", *functions("nap"), "--", NESTED,
               "serve", 5)
    assert run.rows[0]["exact"]


@host
def test_the_stubs_of_callees_are_taken_off_their_caller():
    calls = 100_000
    rows = by_name(stat("--latency", *BY_SYMBOL, *functions("many", "leaf", "serve", "nap"), "--",
                        NESTED, "many", calls, "serve", 50))
    assert rows["app::many"]["probe_cost_ns"] > calls * rows["app::leaf(int)"]["probe_cost_ns"]
    assert rows["app::leaf(int)"]["exact"] and rows["app::serve"]["exact"]
    # Unless it had to wait for a CPU, little is left.
    if rows["app::many"]["total_ns"] < 4 * rows["app::many"]["probe_cost_ns"]:
        assert rows["app::many"]["why"].endswith("probes on its callees took much of them")


@host
def test_timing_loses_nothing_at_full_speed_while_it_is_read():
    run = stat("--latency", "-I", 10, *functions("leaf"), "--", NESTED, "storm", 5_000_000)
    assert sum(run.counts) == 10_000_000 and all(row["exact"] for row in run.rows)


@host
def test_a_slow_back_end_is_named_once_while_it_runs(spawn):
    tool = spawn("perf", "nee", "stat", *backends.option("uprobe"), *functions("leaf"), "--",
                 NESTED, "burst", 1 << 30, stderr=subprocess.PIPE)
    warning = tool.stderr.readline()
    tool.terminate()
    assert re.search(r"slowing the target: its uprobes are hit \d+ times a second at about "
                     r"[\d.]+ us each, which is \d+% of a CPU; leave out --backend", warning)
    assert "slowing" not in tool.communicate(timeout=TIMEOUT)[1]


@host
@pytest.mark.parametrize("attached", [False, True], ids=["launched", "attached"])
def test_jumps_need_no_perf_event(workload, attached):
    def denied(*arguments):
        target = (workload(NESTED, "wait", 0).drive("descend 3") if attached
                  else ["--", NESTED, "descend", 3])
        command = [DENY_PERF, "perf", "nee", *arguments, "-j", "-o", "rows", *functions("descend")]
        subprocess.run(list(map(str, command + target)), timeout=TIMEOUT, check=True)
        return json_lines(Path("rows").read_text())

    for options in (), ("--by", "comm"):
        [row] = denied("stat", *options)
        assert (float(row["counter-value"]), row["exact"]) == (4, True)
    assert float(denied("stat", "--latency")[0]["counter-value"]) == 4
    assert [(hit["comm"], hit["args"]["n"]) for hit in denied("trace")] == [
        ("nested", n) for n in (3, 2, 1, 0)]
