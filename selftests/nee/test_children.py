# SPDX-License-Identifier: GPL-2.0
"""A target's descendants are counted, and one that cannot be marks the rows it could change."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, own_count, perf
from recordings import record, samples
from targets import (FAMILY, TARGETS, UPROBE, WORK, host, on_both, read_rows, stat, status_of,
                     wait_until)

WITHOUT_PRIVILEGE = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")


@pytest.fixture
def server(workload):
    """A process with two children and two grandchildren, which wait to be released."""
    running = workload(FAMILY)
    running.ask("workers 2")
    return running


@on_both
def test_workers_that_exist_already_are_counted(place, server):
    run = stat(*WORK, *server.drive("release"))
    assert run.rows == [(own_count(run.stdout), None)] == [(40, None)]


@host
def test_no_inherit_leaves_existing_workers_out(server):
    assert stat(*WORK, "-i", *server.drive("release")).rows == [(0, None)]


@host
def test_existing_workers_are_traced(server):
    perf("nee", "trace", "-o", "hits", *WORK, *server.drive("release"))
    assert len(Path("hits").read_text().splitlines()) == 40


@host
def test_existing_workers_are_counted_by_key_at_a_tracepoint(server):
    run = stat("--by", "pid", "-e", "syscalls:sys_enter_exit_group", *server.drive("release"))
    assert run.rows == [(1, None)] * 4


@host
def test_existing_workers_are_recorded(server):
    record(*WORK, *server.drive("release"))
    assert [sample.stack for sample in samples()] == [("work",)] * 40


@host
def test_the_tool_is_left_out_when_the_target_has_started_it():
    # The shell only waits, while the tool and its command allocate.
    script = 'perf nee stat --json -o rows.json -e elwfp:malloc@libc -p $$ -- ls / >/dev/null; :'
    subprocess.run(["sh", "-c", script], check=True, timeout=TIMEOUT)
    assert read_rows() == [(0, None)]


@host
def test_the_tool_refuses_itself():
    run = subprocess.run(["sh", "-c", "exec perf nee stat -p $$"], capture_output=True, text=True,
                         timeout=TIMEOUT)
    assert "is perf nee itself" in run.stderr


@on_both
def test_a_child_of_vfork_is_counted(place):
    assert stat(*WORK, "--", FAMILY, "vfork 3", "call 2", "vfork 4").rows == [(9, None)]


@on_both
def test_a_child_that_outlives_the_command_marks_the_row(place, spawn):
    tool = spawn("perf", "nee", "stat", "--json", "-o", "rows.json", *WORK, "--", FAMILY, "call 2",
                 "daemon 5")
    assert tool.wait(TIMEOUT) == 0
    [(count, why)] = read_rows()
    assert count == 2 and "(family) outlived the run" in why


@host
def test_an_outliving_child_without_the_function_does_not(spawn):
    script = (f'exec 3<&0; cat <&3 & "{FAMILY}" "call 2"; '
              'until grep -q "(cat) S" /proc/$!/stat; do :; done')
    tool = spawn("perf", "nee", "stat", "--json", "-o", "rows.json", *WORK, "--", "sh", "-c",
                 script)
    assert (tool.wait(TIMEOUT), read_rows()) == (0, [(2, None)])


@host
@pytest.mark.parametrize("program, marked", [("work32", True), ("idle32", False)])
def test_a_32_bit_child_marks_the_probes_that_it_could_match(program, marked):
    run = stat("-e", "elwfp:work,elwfp:work@family", "--", "sh", "-c",
               f'"{FAMILY}" "call 2"; "{TARGETS / program}"')
    (count, why), other = run.rows
    assert (count, other) == (2, (2, None))
    assert "(work32) was not followed: it is 32-bit" in why if marked else why is None


def unprivileged_rows(*command):
    subprocess.run([*WITHOUT_PRIVILEGE, "perf", "nee", "stat", "--json", "-o", "rows.json", *WORK,
                    "--", *command], check=True, timeout=TIMEOUT)
    return read_rows()


@on_both
def test_a_child_that_may_not_be_traced_marks_the_row(place):
    shutil.copy(FAMILY, "secret")
    Path("secret").chmod(0o111)
    [(count, why)] = unprivileged_rows("sh", "-c", f'"{FAMILY}" "call 2"; ./secret "call 3"; :')
    assert count == 2 and "(secret) was not followed" in why


@host
def test_turning_non_dumpable_loses_only_what_comes_afterwards():
    assert unprivileged_rows(FAMILY, "undumpable", "call 3") == [(3, None)]
    [(count, why)] = unprivileged_rows(FAMILY, "undumpable", "call 3", "fork 2")
    assert count == 5 and "not dumpable" in why


@host
@pytest.mark.parametrize("first", ["call 0", "ignore-children"])
def test_a_brief_child_of_a_running_process_marks_the_row(workload, first):
    target = workload(FAMILY)
    target.ask(first)
    [(_, why)] = stat(*UPROBE, *WORK, *target.drive("fork 3")).rows
    assert "before it could be armed" in why


@host
@pytest.mark.parametrize("limit, enough", [(200, True), (70, False)])
def test_few_descriptors(limit, enough):
    run = stat(*UPROBE, *WORK, "--", FAMILY, "workers 50", "release",
               preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)))
    [(count, why)] = run.rows
    assert own_count(run.stdout) == 1000
    assert (count, why) == (1000, None) if enough else "out of file descriptors" in why


@host
def test_a_holder_that_is_stopped_does_not_freeze_the_command(workload):
    tool = workload("perf", "nee", "stat", *UPROBE, "--json", "-o", "rows.json", *WORK, "--",
                    FAMILY)
    os.kill(int(status_of(tool.ready[1], "TracerPid")), signal.SIGSTOP)
    assert own_count(tool.ask("fork 3")) == 3
    tool.finish()
    assert read_rows() == [(3, None)]


@host
def test_a_holder_that_is_killed_marks_the_row(workload):
    tool = workload("perf", "nee", "stat", *UPROBE, "--json", "-o", "rows.json", *WORK, "--",
                    FAMILY)
    os.kill(int(status_of(tool.ready[1], "TracerPid")), signal.SIGKILL)
    wait_until(lambda: status_of(tool.ready[1], "TracerPid") == "0")
    assert own_count(tool.ask("call 3")) == 3
    tool.finish()
    [(count, why)] = read_rows()
    assert count == 3 and "stopped waiting" in why
