# SPDX-License-Identifier: GPL-2.0
"""On a stock kernel, hooks follow a target's code and children, and leave it as it is alone."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from backends import need, need_stock_kernel
from harness import TIMEOUT, json_lines, own_count, perf
from targets import TARGETS, WORK, read_rows, stat, status_of, wait_until
from usdt import GUARDED, LIBRARY, SERVER

pytestmark = pytest.mark.host
ROAMER = TARGETS / "roamer"
BUILDS = pytest.mark.parametrize("program", [ROAMER, TARGETS / "roamer-static"],
                                 ids=["dynamic", "static"])
WAYS = ["plugin", "fork", "raw-fork", "run", "spawn", "system", "thread-exec"]
CYCLES = int(os.environ.get("JUMP_CYCLES", 30)) // 3
SEED = int(os.environ.get("LWFP_SEED", 1))
GETPID, GETTID, REBOOT = 39, 186, 169


@pytest.fixture(autouse=True)
def on_a_stock_kernel():
    need_stock_kernel()


def is_clean(pid):
    return "perf-nee" not in Path(f"/proc/{pid}/maps").read_text()


@BUILDS
def test_a_launched_command_is_followed_everywhere_and_not_traced(program):
    run = stat(*WORK, "--", program, *(f"{way} {1 << bit}" for bit, way in enumerate(WAYS)),
               "status")
    assert run.rows == [(own_count(run.stdout), None)] == [(127, None)]
    assert "tracer 0," in run.stdout and not run.stderr


@BUILDS
@pytest.mark.parametrize("order, calls", [("raw-fork 3", 3), ("system 3", 3), ("roam 6", 24)])
def test_a_running_process_is_followed_too(workload, program, order, calls):
    target = workload(program)
    run = stat(*WORK, *target.drive(order))
    assert run.rows == [(own_count(run.stdout), None)] == [(calls, None)]
    assert is_clean(target.pid)


def test_a_plugin_that_comes_back_at_the_same_address():
    assert stat(*WORK, "--", ROAMER, *["plugin 100"] * 20).rows == [(2000, None)]


@pytest.mark.parametrize("order", ["reload 20", "unload 20"])
@pytest.mark.parametrize("probes", [1, 2])
def test_a_child_is_heard_of_after_its_parent_has_dropped_their_plugin(order, probes):
    # On one CPU, the parent nearly always runs first.
    run = stat(*WORK * probes, "--", "taskset", "-c", min(os.sched_getaffinity(0)), ROAMER, order)
    assert run.rows == [(own_count(run.stdout), None)] * probes == [(20, None)] * probes


def test_a_child_is_heard_of_after_its_parent_has_changed_a_hook_beside_the_probe():
    run = stat("-e", "elwfp:write", "--filter", "di == 999", "--",
               "taskset", "-c", min(os.sched_getaffinity(0)), ROAMER, "list 20")
    assert run.rows == [(own_count(run.stdout), None)] == [(20, None)]


def test_a_semaphore_in_a_plugin_that_comes_back_at_the_same_address():
    script = ("import ctypes, _ctypes\nfor _ in range(3):\n"
              f"    library = ctypes.CDLL('{LIBRARY}')\n"
              "    print('guarded:', library.library_fire(2), 'calls')\n"
              "    _ctypes.dlclose(library._handle)")
    run = stat(*GUARDED, "--", "/usr/bin/python3", "-Sc", script)
    assert run.rows == [(own_count(run.stdout), None)] and own_count(run.stdout) == 9


def test_a_librarys_semaphore_gets_a_jump():
    run = stat(*GUARDED, "--", SERVER, input=f"open={LIBRARY} 4\n")
    assert run.rows == [(own_count(run.stdout), None)] and not run.stderr


def test_the_programs_that_go_runs():
    run = stat(*WORK, "--", TARGETS / "launcher", ROAMER, "call 5")
    assert run.rows == [(own_count(run.stdout), None)] == [(20, None)]


def test_a_shells_children_of_vfork():
    run = stat("-e", "elwfp:execve@libc", "--", "dash", "-c", "/bin/true; /bin/true; /bin/true; :")
    assert run.rows == [(3, None)]


def test_every_function_of_a_program_and_its_libraries():
    run = stat("-e", "elwfp:*", "--", "sqlite3", ":memory:", "select 6 * 7")
    assert run.stdout == "42\n" and run.rows[0][0] > 1000


@pytest.mark.parametrize("order, status", [("call 0", 0), ("leak", 1)])
def test_leak_sanitizer_checks_the_command(order, status):
    run = stat(*WORK, "--", TARGETS / "roamer-asan", "call 3", order, status=status)
    assert run.rows == [(3, None)] and ("detected memory leaks" in run.stderr) == bool(status)


def test_strace_sees_what_it_would_alone():
    def calls():
        return [line.split("(")[0] for line in Path("calls").read_text().splitlines()]

    command = ["strace", "-o", "calls", ROAMER, "call 3"]
    subprocess.run(command, check=True, capture_output=True, timeout=TIMEOUT)
    alone = calls()
    run = stat("-e", "elwfp:malloc@libc", "--", *command)
    assert calls() == alone and "under another tracer" in run.rows[0][1]


def test_gdb_debugs_its_program():
    run = stat("-e", "elwfp:malloc@libc", "--", "gdb", "-nx", "-batch", "-ex", "break work",
               "-ex", "run", "-ex", "continue", "-ex", "print number", "-ex", "continue",
               "--args", ROAMER, "call 2")
    assert "$1 = 1\n" in run.stdout and "exited normally" in run.stdout
    assert "under another tracer" in run.rows[0][1]


def test_a_debugger_attaches_to_a_launched_command(workload, spawn):
    tool = workload("perf", "nee", "stat", "--json", "-o", "rows.json", *WORK, "--", ROAMER)
    tracer = spawn("strace", "-qq", "-o", "/dev/null", "-p", tool.ready[1])
    wait_until(lambda: status_of(tool.ready[1], "TracerPid") == str(tracer.pid))
    assert own_count(tool.ask("call 3") + tool.ask("fork 4")) == 7
    tool.finish()
    assert read_rows() == [(7, None)]


def test_a_set_uid_program_gains_its_privilege(as_nobody):
    need("uprobes")
    public = Path(as_nobody["cwd"])
    if os.statvfs(public).f_flag & os.ST_NOSUID or status_of("self", "NoNewPrivs") == "1":
        pytest.skip("set-uid programs gain nothing here")
    shutil.copy(ROAMER, public)
    # It belongs to a user who owns nothing, and only the test's group can run it.
    other = public / "other"
    shutil.copy(ROAMER, other)
    os.chown(other, 65533, as_nobody["group"])
    other.chmod(0o4550)
    run = perf("nee", "stat", "--json", *WORK, "--", "/bin/sh", "-c",
               "./roamer 'call 2'; ./other status; ./roamer 'call 3'", **as_nobody)
    [row] = json_lines(run.stderr)
    assert "tracer 0, user 65533" in run.stdout
    assert float(row["counter-value"]) == 5 and "set-uid" in row["why"]


@BUILDS
def test_a_seccomp_filter_that_spares_the_hooks_changes_nothing(program):
    run = stat(*WORK, "--", program, f"forbid {REBOOT}", "plugin 1", "fork 2")
    assert run.rows == [(3, None)]


@BUILDS
@pytest.mark.parametrize("call", [GETPID, GETTID])
@pytest.mark.parametrize("launched", [True, False], ids=["launched", "attached"])
def test_one_that_forbids_a_hooks_calls_silences_them(workload, program, call, launched):
    if launched:
        run = stat(*WORK, "--", program, f"forbid {call}", "run 3")
    else:
        target = workload(program)
        target.ask(f"forbid {call}")
        run = stat(*WORK, *target.drive("run 3"))
    [(count, why)] = run.rows
    assert own_count(run.stdout) == 3 and (count == 3 or why)


def test_a_target_waits_only_so_long_for_a_stopped_tool(workload):
    target = workload(ROAMER)
    tool = workload("perf", "nee", "stat", "--json", "-o", "rows.json", *WORK, "-p", target.pid,
                    "--", "sh", "-c", "echo READY; cat")
    tool.process.send_signal(signal.SIGSTOP)
    assert own_count(target.ask("plugin 3") + target.ask("run 4")) == 7
    tool.process.send_signal(signal.SIGCONT)
    tool.finish()
    assert "stopped waiting" in read_rows()[0][1]


def test_a_roaming_target_outlives_a_tool_that_is_killed_at_any_instant(workload, spawn):
    chance = random.Random(SEED)
    target = workload("nice", ROAMER)
    for _ in range(CYCLES):
        tool = spawn("perf", "nee", "stat", *WORK, "-p", target.pid, "--", "sh", "-c",
                     "echo armed; cat", stderr=subprocess.DEVNULL)
        assert tool.stdout.readline() == "armed\n"
        target.ask("roam-on")
        time.sleep(chance.uniform(0, 0.1))
        tool.kill()
        tool.stdin.close()
        assert own_count(target.ask("rest")) % 4 == 0
        wait_until(lambda: is_clean(target.pid) and status_of(target.pid, "TracerPid") == "0")
    target.finish()


def test_hooks_are_taken_out_while_a_debugger_has_the_process(workload, spawn):
    need("uprobes", "bpf")
    tool = workload("perf", "nee", "stat", "--json", "-o", "rows.json", *WORK, "--", ROAMER)
    pid = tool.ready[1]
    path, [start, end], offset = next(
        (words[5], [int(word, 16) for word in words[0].split("-")], int(words[2], 16))
        for words in map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines())
        if words[1] == "r-xp" and "libc.so" in words[-1])
    original = Path(path).read_bytes()[offset:offset + end - start]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        def changed_bytes():
            return sum(map(int.__ne__, os.pread(memory.fileno(), end - start, start), original))

        hooked = changed_bytes()
        assert hooked
        debugger = spawn("gdb", "-nx", "-q", "-p", pid, stdout=subprocess.DEVNULL)
        # A relay stays in its padding.
        wait_until(lambda: changed_bytes() < hooked / 2)
    debugger.communicate("detach\n", timeout=TIMEOUT)
    assert own_count(tool.ask("call 3") + tool.ask("run 4")) == 7
    tool.finish()
    [(count, why)] = read_rows()
    assert count == 7 or why
