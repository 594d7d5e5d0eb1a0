# SPDX-License-Identifier: GPL-2.0
"""perf nee trace: its lines, their order, and how it ends."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import TIMEOUT, TOOL_FAILED, perf, refusal
from traces import CALLER, STEP, column, trace

TRACE = ("perf", "nee", "trace")


def attach(spawn, target, *options):
    """Starts a trace, and returns once it is armed. It ends with its input."""
    tracer = spawn(*TRACE, *STEP, *options, "-p", target.pid, "--",
                   "sh", "-c", "echo >&2; exec cat", stderr=subprocess.PIPE)
    assert tracer.stderr.readline() == "\n"
    return tracer


def test_a_json_line_has_the_promised_keys(workload):
    target = workload(CALLER)
    before = time.monotonic_ns()
    run = trace(*STEP, *target.drive("steps 2"))
    times = [hit.pop("time") for hit in run.hits]
    assert before < times[0] < times[1] < time.monotonic_ns() and not run.stderr
    assert run.hits == [{"comm": "caller", "pid": target.pid, "tid": target.pid,
                         "event": "elwfp:step", "ip": target.ready[2], "symbol": "step",
                         "args": {"i": index}} for index in range(2)]


def test_text_lines_and_the_commands_status():
    run = perf("nee", "trace", *STEP, "--fetch", "s=%si:string", "--", CALLER, "steps", 2, 3,
               status=3)
    line = r" +caller +(\d+)/\1 +\d+\.\d{6}: elwfp:step: step (.*)"
    assert [re.fullmatch(line, text)[2] for text in run.stdout.splitlines()] == [
        'i=0 s="an even number"', 'i=1 s="odd"']


def test_threads_are_in_time_order():
    run = trace(*STEP, "--", CALLER, "relay", 500)
    times = [hit["time"] for hit in run.hits]
    assert column(run, "i") == list(range(2000)) and times == sorted(times)
    assert len({hit["tid"] for hit in run.hits}) == 4
    assert {hit["comm"] for hit in run.hits} == {"runner"}


@pytest.mark.slow
@pytest.mark.parametrize("options, indexes", [([], [0, 1, 2, 0]), (["--no-inherit"], [0])])
def test_children(options, indexes):
    run = trace(*STEP, *options, "--", CALLER, "fork", 3)
    assert column(run, "i") == indexes and {hit["comm"] for hit in run.hits} == {"caller"}


def test_tracepoints_are_interleaved_and_filtered():
    run = trace(*STEP, "-e", "syscalls:sys_enter_lseek", "--filter", "offset != 1",
                "-e", "syscalls:sys_exit_lseek,sched:sched_process_exec", "--", CALLER, "seek", 3)
    assert run.values[0]["filename"] == str(CALLER)
    assert [(hit["event"], *(hit["args"][key] for key in ("i", "offset", "ret")
                             if key in hit["args"])) for hit in run.hits[1:]] == [
        event for index in range(3) for event in [
            ("elwfp:step", index), ("syscalls:sys_enter_lseek", index),
            ("syscalls:sys_exit_lseek", -9)] if event != ("syscalls:sys_enter_lseek", 1)]


@pytest.mark.slow
def test_the_whole_system_is_decoded_without_the_tool(workload):
    target = workload(CALLER)
    run = perf("nee", "trace", "-e", "syscalls:sys_enter_lseek,sched:sched_process_exit",
               "-e", "syscalls:sys_enter_ppoll", "-a", *target.drive("seek 2")[2:])
    assert len(re.findall(rf"caller +{target.pid}/.*sys_enter_lseek: fd: 0xf+, offset: 0x0+[01], "
                          "whence: 0x0+1$", run.stdout, re.MULTILINE)) == 2
    assert re.search(r" sh +(\d+)/.*sched_process_exit: comm=sh pid=\1 prio=120", run.stdout)
    assert not re.search(r"^ +perf .*ppoll", run.stdout, re.MULTILINE)


def test_hits_are_printed_as_they_happen_and_ctrl_c_ends_it(workload, spawn):
    target = workload(CALLER)
    tracer = attach(spawn, target, "--json")
    target.ask("steps 1")
    assert json.loads(tracer.stdout.readline())["args"] == {"i": 0}
    target.ask("steps 5")
    tracer.send_signal(signal.SIGINT)
    assert len(tracer.stdout.readlines()) == 5
    assert (tracer.wait(TIMEOUT), tracer.stderr.read()) == (128 + signal.SIGINT, "")
    assert target.ask("steps 4") == "caller: 4 calls\n"


def test_a_closed_pipe_ends_a_busy_trace_quietly(spawn):
    tracer = spawn(*TRACE, *STEP, "--json", "--", CALLER, "for-ever", stderr=subprocess.PIPE)
    command = os.pidfd_open(json.loads(tracer.stdout.readline())["pid"])
    tracer.stdout.close()
    signal.pidfd_send_signal(command, signal.SIGKILL)
    os.close(command)
    assert (tracer.wait(TIMEOUT), tracer.stderr.read()) == (128 + signal.SIGKILL, "")


@pytest.mark.slow
def test_a_closed_pipe_ends_an_idle_trace(workload, spawn):
    target = workload(CALLER)
    tracer = spawn(*TRACE, *STEP, "-p", target.pid)
    tracer.stdout.close()
    assert tracer.wait(TIMEOUT) == 0
    assert target.ask("steps 4") == "caller: 4 calls\n"


def test_a_stalled_reader_stops_nothing_and_the_loss_is_exact(workload, spawn):
    target = workload(CALLER)
    tracer = attach(spawn, target, "--backend", "lwfp", "--fetch", "@filler:char[4000]")
    assert target.ask("steps 8000") == "caller: 8000 calls\n"
    assert target.ask("fork 0") == "caller: 1 calls\n"
    output, errors = tracer.communicate(timeout=TIMEOUT)
    lost = int(re.search(r"elwfp:step \(inexact: (\d+) of 8001 hits were lost", errors)[1])
    assert lost and output.count("\n") + lost == 8001


@pytest.mark.slow
def test_a_name_that_never_came_is_an_error():
    run = trace("-e", "elwfp:stpe", "--", CALLER, "steps", 1, status=TOOL_FAILED)
    assert not run.hits and "did you mean 'step'" in run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("arguments, cause", [
    ("", "nothing to trace"),
    ("-e cpu-clock", "no single hits"),
    ("-e sched:nothing", "no such event"),
    ("-e sched:sched_switch --filter nothing==1", "bad filter"),
    ("-e sched:sched_switch --fetch %di", "takes no --fetch"),
    ("-e elwfp:step --fetch a=+8(%di:u8", "column 9: expected ): a=+8(%di<HERE>:u8")])
def test_bad_input_leaves_an_earlier_file(arguments, cause):
    Path("earlier").write_text("kept")
    assert cause in refusal("trace", "-o", "earlier", *arguments.split(), "--", "touch", "ran")
    assert Path("earlier").read_text() == "kept" and not Path("ran").exists()
