# SPDX-License-Identifier: GPL-2.0
"""Probes in a node that is given no flags: counts, times and values, launched and attached."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, count, json_lines, perf, refusal
from latencies import events, latency, tally
from recordings import profile
from runtimes import SOURCES, calls, count_calls, installed, versions
from traces import column, trace

pytestmark = pytest.mark.host

VALUES = SOURCES / "values.js"
STAGES = SOURCES / "stages.js"
# On a busy machine a program could otherwise end before its optimised code is ready.
AT_ONCE = "--no-concurrent-recompilation"
WARM = [AT_ONCE, SOURCES / "warm.js"]
TIERS = {"^": [], "*": ["--allow-natives-syntax"]}
SHOWN_BYTES = 256


@pytest.fixture(params=versions("20", "22", "24"))
def node(request):
    return installed("node", request.param)


def test_each_call_counts_once_through_tiers_loops_and_resumptions(node):
    run = count_calls(["small", "looping", "pair", "later"], "--", node, *WARM)
    assert (run.counts, run.why) == (calls(run.stdout), {})
    assert re.search(r"ran node with .*--no-turbo-inlining.*runs slower", run.stderr)


def test_a_deoptimised_call_counts_once_but_its_return_cannot_be_seen(node):
    run = count_calls(["hot", "hot%return", "collatz"], "--", node, "--allow-natives-syntax",
                      AT_ONCE, SOURCES / "tiers.js", BUILD / "examples/node/collatz.wasm")
    own = calls(run.stdout)
    assert run.counts == {**own, "hot%return": own["hot"] - 1}
    assert run.why == {"hot%return": "a call that V8 deoptimises returns from its interpreter"}


def test_workers_and_children_count_and_see_only_the_users_options(node):
    run = count_calls(["work"], "--", "sh", "-c", '"$@"; true', "sh", node, "--no-warnings",
                      SOURCES / "workers.js")
    assert (run.counts, run.why) == ({"work": 1230}, {})
    assert json.loads(run.stdout) == ["--no-warnings"]
    assert [path.name for path in Path().iterdir()] == ["counts.json"]


def test_calls_are_timed_across_tiers_and_to_their_first_suspension(node):
    run = latency(*events(["small", "looping", "pair", "later"]), "--", node, *WARM)
    own = calls(run.stdout)
    assert tally(run.rows["small"]) == {"timed": own["small"] - 1, "abandoned": 1}
    # Each goes on in code for its loop, from which V8 may deoptimise it.
    looped = tally(run.rows["looping"])
    assert looped["timed"] + looped.get("abandoned", 0) == own["looping"] == sum(looped.values())
    for name in "pair", "later":
        assert tally(run.rows[name]) == {"timed": own[name]}
        assert "timed to its first suspension" in run.rows[name]["why"]


@pytest.mark.parametrize("tier", TIERS)
def test_arguments_and_results_are_shown_by_their_own_types(node, tier):
    run = trace("-e", "elwfp:echo,elwfp:echo%return", "--", node, *TIERS[tier], VALUES)
    *plain, long, _ = json.loads(run.stdout)
    assert {hit["symbol"][:4] for hit in run.hits} == {f"JS:{tier}"}
    for name in "arg1", "retval":
        *shown, cut, address = (values[name] for values in run.values if name in values)
        assert [(type(one), one) for one in shown] == [(type(one), one) for one in plain]
        assert cut == long[:SHOWN_BYTES] and address.startswith("0x")
    assert [values["arg2"] for values in run.values[::2]] == list(range(len(plain) + 2))


def test_text_tells_undefined_from_null_and_says_where_a_string_was_cut():
    run = perf("nee", "trace", "-e", "elwfp:echo", "--fetch", "v=$arg1", "--", "node", VALUES)
    shown = re.findall(r" v=(.*)", run.stdout + run.stderr)
    assert shown[8:10] == ["null", "undefined"] and shown[-2] == f'"{"x" * SHOWN_BYTES}"...'


def test_filters_compare_by_the_type_at_each_hit(node):
    chosen = {"arg1 == 42": [1], "arg1 > 2": [1, 3, 4], "arg1 < 0": [2, 5], "arg1 == 2.5": [4],
              "arg1 == 0": [0], "arg1 == true": [6], "arg1 == undefined": [9],
              'arg1 == ""': [10], 'arg1 == "café"': [12], 'arg1 == "日本語 😀"': [13],
              '$arg1 == "/users/profile-picture.png"': [17], 'arg1 == "profile-picture"': [18],
              'arg1 != "cart" && arg2 >= 11 && arg2 < 13': [12]}
    run = count(*(word for text in chosen for word in ("-e", "elwfp:echo", "--filter", text)),
                "--", node, VALUES)
    assert dict(zip(chosen, run.counts)) == {text: len(at) for text, at in chosen.items()}
    assert not any(run.inexact)
    run = trace("-e", "elwfp:echo", "--filter", 'arg1 == "café" || arg1 < 0', "--", node, VALUES)
    assert column(run, "arg2") == [2, 5, 12]


def test_a_key_has_the_type_of_each_hit():
    run = perf("nee", "stat", "--json", "-o", "rows.json", "--by", "arg1", "-e", "elwfp:echo",
               "--filter", "arg2 < 14", "--", "node", VALUES)
    rows = json_lines(Path("rows.json").read_text())
    assert {repr(row["arg1"]): float(row["counter-value"]) for row in rows} == \
        Counter(map(repr, json.loads(run.stdout)[:14]))


def test_a_string_in_pieces_marks_the_count_that_it_leaves_open():
    run = count("-e", "elwfp:echo", "--filter", 'arg1 == "/users/profile-picture"', "--", "node",
                VALUES)
    assert (run.counts, run.inexact) == ([0], [True])


def test_webassembly_without_names_answers_to_its_exports(node):
    run = count_calls(["step", "deflate", "wasm-function[0]"], "--", node, SOURCES / "nameless.js")
    own = calls(run.stdout)
    assert run.counts == {**own, "wasm-function[0]": sum(own.values())} and "step" not in run.why


def test_a_running_node_is_probed_without_a_write_and_the_count_is_marked(node, workload):
    running = workload(node, "--allow-natives-syntax", BUILD / "examples/node/score.js", 100,
                       "--wait")
    run = count_calls(["score"], *running.drive())
    assert run.counts == calls(run.stdout) == {"score": 100}
    assert "V8 may interpret calls" in run.why["score"] and "used 1 debug register" in run.stderr
    assert "restart node with --perf-basic-prof --always-sparkplug" in run.stderr
    running.finish()


def test_a_running_node_says_what_inlined_a_function_or_how_to_restart(node, workload):
    running = workload(node, AT_ONCE, STAGES, "--wait")
    inliners = count_calls(["mix"], "-p", running.pid, "--", "true").why["mix"]
    assert re.search("V8 may inline it, as it has in .*parse, render", inliners)
    assert "launch node under perf nee" in refusal("stat", "-e", "elwfp:idle", "-p", running.pid)
    assert "restart it under perf nee" in refusal("stat", "-e", "elwfp:JS:*", "-p", running.pid)
    running.finish()


def address_in_v8(pid, symbol):
    maps = Path(f"/proc/{pid}/maps").read_text()
    start, file = (re.search(r"^(\w+)-.* 0{8} .* (/\S*/libnode\S*)$", maps, re.MULTILINE)
                   or re.search(r"^(\w+)-.* (/\S+)$", maps, re.MULTILINE)).groups()
    listing = subprocess.check_output(["readelf", "-lW", "--dyn-syms", file], text=True)
    linked_start = re.search(r"LOAD +\w+ (\w+)", listing)[1]
    linked = re.search(rf": (\w+) .* {symbol}$", listing, re.MULTILINE)[1]
    return int(linked, 16) - int(linked_start, 16) + int(start, 16)


def test_a_layout_that_is_not_recognised_is_refused_by_version(workload):
    running = workload("node", STAGES, "--wait")
    with open(f"/proc/{running.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(address_in_v8(running.pid, "_ZN2v88internal7Version6minor_E"))
        memory.write(bytes([99]))
    unknown = r"the layout of V8 \d+\.99\.\d+ in \S*node\S* is not recognised"
    assert re.search(unknown, profile("-g", *running.drive()).stderr)
    assert re.search(unknown, refusal("stat", "-e", "elwfp:mix", "-p", running.pid))
    running.finish()
