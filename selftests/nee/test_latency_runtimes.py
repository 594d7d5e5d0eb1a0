# SPDX-License-Identifier: GPL-2.0
"""Calls are timed in real runtimes, which have their own ways to leave a function."""

import os

import pytest

from harness import NODE, count, own_count
from latencies import FIXTURES, assert_agrees, events, latency, own_calls, tally

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("tier", ["baseline", "optimized"])
def test_javascript_recurses_and_throws(workload, tier):
    node = workload("node", "--perf-basic-prof", "--allow-natives-syntax",
                    "--always-sparkplug", "--no-turbo-inlining", "--no-concurrent-recompilation",
                    *(["--no-opt"] if tier == "baseline" else []), FIXTURES / "calls.js", tier)
    run = latency(*events(["fibonacci", "checked"]), *node.drive())
    assert tally(run.rows["fibonacci"]) == {"timed": 500}
    assert tally(run.rows["checked"]) == {"timed": 75, "abandoned": 25}
    assert run.stdout == "3875\n"
    assert run.rows["fibonacci"]["exact"] or run.rows["fibonacci"]["why"].startswith(
        "its times are rough")
    node.finish()


def test_webassembly(workload):
    node = workload(NODE, "collatz.js", 1009, "--wait")
    run = latency("-e", "elwfp:collatz", *node.drive())
    assert tally(run.rows["collatz"]) == {"timed": own_count(run.stdout)} == {"timed": 1009}
    assert not run.stderr
    node.finish()


def test_java_recurses_and_throws(workload):
    names = ["fibonacci", "checked"]
    java = workload("java", "-XX:-UsePerfData", "-XX:+UseSerialGC", "-Xbatch", "-XX:-Inline",
                    "-XX:CompileThresholdScaling=0.02", "-XX:CompileCommand=quiet",
                    *(f"-XX:CompileCommand=compileonly,Calls::{name}" for name in names),
                    "-cp", FIXTURES, "Calls")
    run = latency(*events(f"Calls.{name}" for name in names), *java.drive())
    assert tally(run.rows["Calls.fibonacci"]) == {"timed": 500}
    # An exception leaves by a jump to the runtime, once the frame has gone.
    assert tally(run.rows["Calls.checked"]) == {"timed": 100}
    assert run.rows["Calls.checked"]["tail_calls"] == 25
    assert run.stdout == "3875\n"
    java.finish()


def test_go_moves_its_stacks_and_recovers():
    run = latency(*events(["main.descend", "main.recovers"]), "--", FIXTURES / "grows",
                  env={**os.environ, "GODEBUG": "asyncpreemptoff=1"})
    assert_agrees(run.rows["main.descend"], own_calls(run.stdout, "main.descend"))
    assert tally(run.rows["main.recovers"]) == {"timed": 10}
    assert not run.stderr


def test_go_has_each_call_timed_once_though_signals_preempt_it():
    run = latency(*events(["main.descend"]), "--", FIXTURES / "grows")
    assert tally(run.rows["main.descend"])["timed"] == len(own_calls(run.stdout, "main.descend"))


def test_go_has_each_call_counted_once_though_its_stack_grows():
    run = count(*events(["main.descend"]), "--", FIXTURES / "grows")
    assert run.counts[0] == len(own_calls(run.stdout, "main.descend")) == 200
