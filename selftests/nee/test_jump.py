# SPDX-License-Identifier: GPL-2.0
"""Jump probes keep their guarantees, or leave the site to the next back end."""

import os
import platform
import re
import signal
import subprocess
import time
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

from backends import JUMPED, need, warnings
from harness import TIMEOUT, count, own_count, refusal
from jumps import (CLEAN, FUTEX, GETTID, JUMP, METERED, MMAP, PROCESS_VM_READV, TEXT, attach,
                   code_of, result_of)
from latencies import latency, tally
from recordings import record, samples, stock
from traces import column, trace

pytestmark = pytest.mark.host


@pytest.fixture
def target(workload):
    return workload(JUMPED)


def until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def janitor_of(pid):
    return next(child for child in children(pid)
                if Path(f"/proc/{child}/comm").read_text() == "perf-nee-unjump\n")


@pytest.fixture
def attached(spawn):
    return partial(attach, spawn)


def test_a_jump_is_the_default_and_leaves_nothing(target, attached):
    tool = attached(target, *METERED)
    assert target.ask("state").startswith("patched")
    assert own_count(target.ask("call 5; pair 100000; fork 7; vfork 9")) == 200021
    assert re.fullmatch(r"200021,,elwfp:metered,\d+,100.00,,\n", result_of(tool))
    assert target.ask("state") == CLEAN
    assert len(os.listdir(f"/proc/{target.pid}/fd")) == 4


def test_probes_share_a_window(target):
    run = count(*JUMP, *METERED, *METERED, "--filter", "di >= 3", "-e", "elwfp:metered%return",
                "-e", "usdt:jumped:step", *target.drive("call 10"))
    assert (run.counts, run.inexact) == ([10, 7, 10, 10], [False] * 4)
    assert target.ask("state") == CLEAN


def test_timing_and_tracing_among_threads_and_signals(target):
    target.ask("hammer 2")
    run = latency(*JUMP, "-e", "elwfp:metered,elwfp:hammered_*", *target.drive("pair 50000"))
    assert tally(run.rows["metered"]) == {"timed": 100000}
    assert tally(run.rows["hammered_*"]).keys() <= {"timed", "unmatched", "unfinished"}
    run = trace(*JUMP, *METERED, "--fetch", "i=%di:s64", *target.drive("call 100000"))
    assert column(run, "i") == list(range(100000)) and not warnings(run)
    assert target.ask("state") == CLEAN


def test_hits_of_children_have_their_ids(target):
    run = trace(*JUMP, *METERED, *target.drive("call 1; vfork 1; fork 1; call 1"))
    ids = [(hit["pid"], hit["tid"]) for hit in run.hits]
    assert ids[0] == ids[3] == (target.pid, target.pid) and len(set(ids)) == 3
    assert all(pid == tid for pid, tid in ids)


def test_ids_are_the_tools_when_the_target_has_a_pid_namespace(spawn):
    outer = spawn("unshare", "--user", "--pid", "--fork", "--kill-child", JUMPED)
    assert outer.stdout.readline() == "READY 1\n"
    pid = children(outer.pid)[0]
    script = 'exec </proc/$0/fd/1; echo "call 2" >/proc/$0/fd/0; read a'
    run = trace(*JUMP, *METERED, "-p", pid, "--", "sh", "-c", script, pid)
    assert [(hit["pid"], hit["tid"]) for hit in run.hits] == [(pid, pid)] * 2


def test_a_child_that_changes_its_user_gets_a_ring_of_its_own():
    if os.geteuid():
        pytest.skip("changing user needs root")
    script = """if True:
        import os, time
        def ring():
            return [line.split()[4] for line in open("/proc/self/maps") if ":hits:" in line]
        shared = ring()
        os.getppid()
        if not os.fork():
            os.setuid(65534)
            deadline = time.monotonic() + 60
            while ring() == shared and time.monotonic() < deadline:
                time.sleep(0.002)
            if ring() == shared:
                os._exit(1)
            os.getppid()
            os._exit(0)
        os.wait()
        os.getppid()
        assert shared and ring() == shared"""
    run = trace(*JUMP, "-e", "elwfp:getppid@libc.so.6", "--", "/usr/bin/python3", "-c", script)
    pids = [hit["pid"] for hit in run.hits]
    assert len(pids) == 3 and pids[0] == pids[2] != pids[1] and not warnings(run)


def test_an_orphan_loses_its_jumps_too(target, attached):
    tool = attached(target, *METERED)
    tool.send_signal(signal.SIGSTOP)
    target.ask("orphan")
    target.process.wait()
    tool.send_signal(signal.SIGCONT)
    result_of(tool)
    assert target.ask("state") == CLEAN


def test_no_jump_goes_under_a_signal_frame(target):
    assert target.ask("park") == "parked\n"
    line = refusal("stat", *JUMP, "-e", "elwfp:stepped", "-p", target.pid, "--", "true")
    assert "a thread stays where its jump would go" in line
    target.ask("call 0")
    target.process.stdout.readline()
    assert count(*JUMP, "-e", "elwfp:stepped", *target.drive("step 4")).counts == [4]


def test_the_janitor_removes_the_jumps_of_a_killed_tool(target, attached):
    target.ask("hammer 2")
    tool = attached(target, "--latency", "-e", "elwfp:hammered_*")
    tool.kill()
    until(lambda: target.ask("state") == CLEAN)


@pytest.mark.parametrize("backend", ["jump", "uprobe"])
def test_the_next_run_removes_the_jumps_of_a_killed_janitor(target, attached, backend):
    need(*["uprobes", "bpf"] * (backend == "uprobe"))
    tool = attached(target, "--latency", *METERED)
    os.kill(janitor_of(tool.pid), signal.SIGKILL)
    tool.kill()
    tool.wait()
    assert own_count(target.ask("pair 1000")) == 2000 and target.ask("state") != CLEAN
    assert count("--backend", backend, *METERED, *target.drive("call 3")).counts == [3]
    assert target.ask("state") == CLEAN


def test_two_tools_on_one_site(target, attached):
    need("uprobes", "bpf")
    first = attached(target, *METERED, "-e", "usdt:jumped:step")
    run = count(*METERED, "-e", "usdt:jumped:step", *target.drive("call 3"))
    assert (run.counts, run.inexact) == ([3, 3], [False, False])
    assert [row.split(",")[0] for row in result_of(first).splitlines()] == ["3", "3"]
    assert target.ask("state") == CLEAN


def test_a_uprobe_before_or_after_ours(target, attached):
    need("uprobes", "bpf")
    for order in ("jump", "uprobe"), ("uprobe", "jump"):
        tools = [attached(target, "--backend", backend, *METERED) for backend in order]
        target.ask("call 4")
        assert result_of(tools[0]).startswith("4,")
        target.ask("call 2")
        assert result_of(tools[1]).startswith("6,")
        assert target.ask("state") == CLEAN


def test_a_debugger_before_or_after_ours(target, attached, spawn):
    need("uprobes", "bpf")
    tool = attached(target, *METERED)
    tracer = spawn("strace", "-qq", "-o", "/dev/null", "-p", target.pid)
    status = Path(f"/proc/{target.pid}/status")
    until(lambda: f"TracerPid:\t{tracer.pid}\n" in status.read_text())
    target.ask("call 2")
    assert result_of(tool).startswith("2,")
    assert "another tracer" in refusal("stat", *JUMP, "-e", "elwfp:stepped", "-p", target.pid)
    run = count(*METERED, *target.drive("call 3"))
    assert run.counts == [3] and "used 1 uprobe" in run.stderr
    tracer.terminate()
    tracer.wait()
    assert count(*METERED, *target.drive("call 3")).counts == [3]
    assert target.ask("state") == CLEAN


@pytest.mark.parametrize("options, row", [([], r"9,,elwfp:stepped,\d+,100.00,,"),
                                          (JUMP, r"4,,elwfp:stepped,.*,inexact")],
                         ids=["passed on", "marked"])
def test_a_debugger_may_put_breakpoints_where_a_jump_was(target, attached, spawn, options, row):
    need("uprobes", "bpf")
    tool = attached(target, *options, "-e", "elwfp:stepped")
    target.ask("step 4")
    inside = [word for offset in (1, 2, 3) for word in ("-ex", f"tbreak *stepped+{offset}")]
    gdb = spawn("gdb", "-nx", "-batch", "-p", target.pid, *inside,
                "-ex", "shell echo ready; read a", *["-ex", "continue"] * 3, "-ex", "detach",
                stderr=subprocess.STDOUT)
    while gdb.stdout.readline() != "ready\n":
        assert gdb.poll() is None
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        code = code_of(target.pid, "stepped")
        until(lambda: os.pread(memory.fileno(), 3, code + 1) == b"\x57\x58\x48")
    gdb.stdin.write("\n")
    gdb.stdin.flush()
    target.ask("step 5")
    assert len(re.findall(r"Temporary breakpoint \d, ", gdb.communicate(timeout=TIMEOUT)[0])) == 3
    assert re.match(row, result_of(tool))
    assert target.ask("state") == CLEAN


def test_samples_of_jumps_are_merged_with_the_kernels(target):
    run = record(*JUMP, *METERED, "-e", "cpu-clock:u", "-c", 250000, "-g",
                 *target.drive("pair 50000000"))
    found = Counter((sample.event, sample.stack[0]) for sample in samples())
    assert found["elwfp:metered", "metered"] == 400 and not warnings(run)
    assert found["cpu-clock:u", "[jump probe]"] > 0
    times = [float(word.rstrip(":")) for word in stock("script", "-G", "-F", "time").split()]
    assert times == sorted(times)


@pytest.mark.parametrize("order, reason", [
    (f"forbid {MMAP}", "seccomp"), ("limit", "Cannot allocate memory"), ("fill", "within reach")])
def test_a_process_that_takes_no_stub_gets_the_next_back_end(target, order, reason):
    need("uprobes", "bpf")
    target.ask(order)
    assert reason in refusal("stat", *JUMP, *METERED, "-p", target.pid)
    run = count(*METERED, *target.drive("call 3"))
    assert (run.counts, run.inexact) == ([3], [False]) and "used 1 uprobe" in run.stderr


def test_mdwe(target):
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (6, 3):
        pytest.skip("this kernel has no MDWE")
    target.ask("mdwe")
    assert count(*JUMP, *METERED, *target.drive("call 3")).counts == [3]


def test_a_filter_that_forbids_what_a_stub_would_call(target):
    need("uprobes", "bpf")
    target.ask(f"forbid {PROCESS_VM_READV}")
    assert count(*JUMP, *METERED, *target.drive("call 3")).counts == [3]
    run = trace(*METERED, *TEXT, *target.drive("call 2"))
    assert column(run, "s") == ["four"] * 2 and "used 1 uprobe" in run.stderr


@pytest.mark.parametrize("call", [PROCESS_VM_READV, GETTID])
def test_a_process_that_confines_itself_later_survives(call):
    run = trace(*JUMP, *METERED, *TEXT, "--", JUMPED, f"call 1; forbid {call}; call 1; fork 1")
    assert column(run, "s") == ["four", None, None] and "seccomp" in warnings(run)[0]
    assert own_count(run.stdout) == 3


@pytest.mark.parametrize("program", ["jumped", "jumped-bare"], ids=["library", "program"])
@pytest.mark.parametrize("call", [PROCESS_VM_READV, GETTID, FUTEX])
def test_a_process_that_confines_itself_without_its_c_library_survives(program, call):
    need("uprobes", "bpf")
    orders = f"call 1; forbid-unseen {call}; call 1; fork 1"
    run = trace(*METERED, *TEXT, "--", JUMPED.with_name(program), orders)
    assert own_count(run.stdout) == 3 and column(run, "s")[:2] == ["four"] * 2
    assert "1 uprobe" in run.stderr


def test_such_a_process_is_still_counted_by_jumps(workload):
    target = workload(JUMPED.with_name("jumped-bare"))
    run = count(*JUMP, *METERED, *target.drive(f"call 1; forbid-unseen {FUTEX}; call 2; fork 3"))
    assert run.counts == [6]
    assert "seccomp" in refusal("stat", "--latency", *JUMP, *METERED, "-p", target.pid)


def test_a_process_that_gives_up_the_tsc_survives():
    run = latency(*JUMP, *METERED, "--", JUMPED, "call 2; no-tsc; call 3")
    row = run.rows["metered"]
    assert tally(row) == {"timed": 2} and "TSC" in row["why"] and own_count(run.stdout) == 5


@pytest.mark.parametrize("options", [[], ["--latency"], ["--by", "symbol"], ["--by", "tid"]])
def test_a_target_that_scribbles_on_shared_memory(target, options):
    run = count(*JUMP, *options, *METERED, *target.drive("call 100; scribble; pair 1000; call 5"))
    assert all(run.inexact) and own_count(run.stdout) == 2105
    assert target.ask("state") == CLEAN
