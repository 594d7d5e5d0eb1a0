# SPDX-License-Identifier: GPL-2.0
"""Real runtimes, followed as they compile."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT, TOOL_FAILED, count
from recordings import record, samples
from runtimes import BUILT, SOURCES, V8_LOG, calls, listed, take_perf_map

JAVA = ["java", "-XX:+UseSerialGC", "-Xmx32m", "-Xss256k", "-Xbatch", "-cp", BUILT,
        "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Probed$Hot::*"]
ONLY_HOT = "-XX:CompileCommand=compileonly,Probed$Hot::*"
VIRTUAL = "int Probed$Hot.virtual(int, long[][], java.lang.String)"
SCORE = BUILD / "examples/node/score.js"


def test_node_through_tier_up_and_deoptimisation():
    run = count("-e", "elwfp:hot,elwfp:JS:^hot *,elwfp:collatz,elwfp:*collatz-0-liftoff",
                "--no-runtime-flags", "--",
                "node", "--perf-basic-prof", *V8_LOG, "--allow-natives-syntax",
                "--always-sparkplug", "--no-turbo-inlining", "--no-concurrent-recompilation",
                "--wasm-tiering-budget=1000", SOURCES / "tiers.js",
                BUILD / "examples/node/collatz.wasm")
    own = calls(run.stdout)
    assert own == {"hot": 4241, "collatz": 650}
    # The call that deoptimises it has entered the optimised code, and counts only there.
    assert run.counts[:2] == [own["hot"], 10 + 30]
    # Some of the first 50 calls may have run in the second tier before V8 listed it.
    both, liftoff = run.counts[2:]
    assert liftoff > 0 and 600 + liftoff <= both <= own["collatz"]
    assert ["inexact" in row for row in run.rows[:3]] == [False, False, True]
    assert "overwritten" not in run.stderr
    assert "--no-liftoff" in run.stderr


@pytest.mark.slow
def test_node_is_told_which_flag_it_lacks(workload):
    command = ["--allow-natives-syntax", SCORE, 10, "--wait"]
    silent = workload("node", *command)
    run = count("-e", "elwfp:score", *silent.drive())
    assert (run.counts, run.inexact) == ([10], [True])
    assert "--perf-basic-prof --always-sparkplug --no-turbo-inlining" in run.stderr
    inlining = workload("node", "--perf-basic-prof", *V8_LOG, *command)
    run = count("-e", "elwfp:score", *inlining.drive())
    assert "--always-sparkplug --no-turbo-inlining" in run.stderr


@pytest.mark.host
def test_nodes_jitdump_agrees_with_its_perf_map(workload):
    pids = [workload("node", flag, *V8_LOG, "--allow-natives-syntax", SCORE, "--wait").pid
            for flag in ("--perf-prof", "--perf-basic-prof")]
    dumped = listed(pids[0], "jitdump").names
    builtins = {name for _, _, name in take_perf_map(pids[1]) if name.startswith("Builtin:")}
    # The newest records are still in node's buffer.
    assert len(builtins & set(dumped)) > 0.9 * len(builtins) > 1000


def test_java_through_deoptimisation_and_stack_overflow():
    run = count("-e", "elwfp:Probed$Hot.plain,elwfp:Probed$Hot.virtual,elwfp:Probed$Hot.deep",
                "-e", "elwfp:Probed$Hot.branchy", "--filter", "arg1 == 7", "--",
                *JAVA, ONLY_HOT, "-Xcomp", "-XX:-TieredCompilation", "-XX:-UsePerfData",
                "-XX:+PrintCompilation", "Probed")
    own = calls(run.stdout)
    assert re.search(r"Hot::branchy .* made not entrant", run.stdout)
    assert run.counts == [own["plain"], own["plain"], own["deep"], own["branchy"]]
    assert not any(run.inexact)


@pytest.mark.slow
def test_a_running_jvm_is_probed_at_verified_entries_despite_its_perf_map(workload):
    java = workload(*JAVA, ONLY_HOT, "Probed", "--wait")
    subprocess.run(["jcmd", str(java.pid), "Compiler.perfmap"], check=True, timeout=TIMEOUT)
    run = record("-e", "elwfp:Probed$Hot.virtual", *java.drive())
    assert "missed" not in run.stderr
    assert Counter(stack for _, stack in samples()) == {(VIRTUAL,): 1000}
    assert calls(java.finish()).keys() <= {"branchy", "deep"}


@pytest.mark.slow
def test_a_launched_jvms_methods_and_stubs_name_its_samples():
    record("-e", "cpu-clock:u", "-F", 1000, "--", *JAVA, "-XX:TieredStopAtLevel=1", "Probed",
           "--wait", input="\n")
    names = {stack[0] for _, stack in samples() if stack}
    assert "Interpreter" in names and any(re.match(r"\S+ (java|Probed)\S+\(", n) for n in names)


@pytest.mark.host
def test_the_code_cache_agrees_with_the_jvms_own_lists(workload):
    def jcmd(command):
        return subprocess.check_output(["jcmd", str(java.pid), command], text=True,
                                       timeout=TIMEOUT)

    java = workload(*JAVA, "Probed", "--wait")
    jcmd("Compiler.perfmap")
    names = listed(java.pid, "hotspot").names
    # A line has the id, the tier, the state (zero in use), the method and its addresses.
    in_use = re.findall(r"^\d+ \d+ 0 \S*Hot\.\S+ \[\w+, (\w+)", jcmd("Compiler.codelist"), re.M)
    theirs = take_perf_map(java.pid)
    assert len(names) > 20
    for name, entries in names.items():
        for entry in entries:
            assert any(start <= entry < end and name == same for start, end, same in theirs), name
    plain, virtual = sorted((int(start, 16) for start in in_use), key=lambda start: start not in
                            names["int Probed$Hot.plain(int)"])
    assert names["int Probed$Hot.plain(int)"] == [plain]
    assert [0 < entry - virtual <= 64 for entry in names[VIRTUAL]] == [True]


def test_luajit_through_a_flush():
    environment = {**os.environ, "LUA_PATH": f"{BUILD.parent}/examples/luajit/?.lua;;"}
    run = count("-e", "elwfp:*flush.lua:6,elwfp:*flush.lua:7", "--", "luajit", "-jperfmap",
                SOURCES / "flush.lua", env=environment)
    own = calls(run.stdout)
    assert own["first"] > 1000 and own["second"] > 4000
    assert run.counts == [own["first"], own["second"]] and "entries of a trace" in run.stderr


def test_luajits_exits_are_left_alone():
    environment = {**os.environ, "LUA_PATH": f"{BUILD.parent}/examples/luajit/?.lua;;"}
    run = count("-e", "elwfp:*flush.lua:6%return", "--", "luajit", "-jperfmap",
                SOURCES / "flush.lua", env=environment, status=TOOL_FAILED)
    assert "LuaJIT patches its exits" in run.stderr


def test_luajit_is_told_how_to_publish():
    run = count("-e", "elwfp:TRACE_1", "--", "luajit", "-e", "", status=TOOL_FAILED)
    assert "-jperfmap" in run.stderr


LLI = ["lli", "--jit-kind=mcjit", SOURCES / "counted.ll"]


@pytest.mark.host
def test_llvms_jitdump_and_gdb_list_agree(workload):
    lli = workload(*LLI, env={**os.environ, "JITDUMPDIR": str(Path.cwd())})
    registered = listed(lli.pid, "gdb-jit").names
    assert registered.keys() == {"counted", "main"}
    assert listed(lli.pid, "jitdump").names == registered


@pytest.mark.slow
def test_llvm_is_counted_once_though_it_publishes_twice():
    run = count("-e", "elwfp:counted", "--", *LLI, input="\n")
    assert run.counts == [500]
