# SPDX-License-Identifier: GPL-2.0
"""Jump probes inside a debug enclave. test_enclave_stock.py runs these without LWFP too."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from enclaves import EXAMPLE, EXAMPLE_ELF, LIBRARY_OS, loader_counts
from harness import TIMEOUT, count, json_lines, perf, refusal
from traces import column, trace

pytestmark = pytest.mark.skipif(not Path("/dev/sgx_enclave").exists(),
                                reason="it needs SGX or the SGX model")
HAS_LWFP = Path("/sys/bus/event_source/devices/lwfp").exists()
IMAGE = ("--image", EXAMPLE_ELF)
JUMP = ("--backend", "jump", *IMAGE)
RULES = ("-e", "elwfp:rule_*")
SCREEN = (EXAMPLE, "-m", "screen")
JUMP_IN_WORK = ("--backend", "jump", "-e", "elwfp:work")
TEXT_OFFSET = 0x1000


def alone(*options):
    return subprocess.check_output([str(word) for word in (*SCREEN, *options)], text=True)


def text_of(target):
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 0x1000, int(target.ready[2], 16) + TEXT_OFFSET)


def has_our_memory(target):
    return "perf-nee" in Path(f"/proc/{target.pid}/maps").read_text()


def test_counts_and_filters_from_the_first_call():
    run = count(*JUMP, *RULES, "-e", "elwfp:rule_17", "--filter", "payment < 130",
                "--", *SCREEN, "-n", 3, "-t", 2)
    assert (run.counts, run.inexact) == ([12000, 130], [False, False])
    assert run.stdout == alone("-n", 3, "-t", 2)


def test_a_hit_is_no_exit_and_no_debug_read(workload):
    model = Path("/sys/kernel/debug/sgx_model")
    if not model.exists():
        pytest.skip("only the SGX model has counters of its own")
    target = workload(*SCREEN, "-w", "-n", 100)
    before = sum(int((model / name).read_text()) for name in ("aex", "edbgrd"))
    assert count(*IMAGE, *RULES, *target.drive()).counts == [200000]
    assert sum(int((model / name).read_text()) for name in ("aex", "edbgrd")) - before < 50000


def test_twenty_functions_are_timed_at_once(workload):
    target = workload(*SCREEN, "-w", "-n", 2, "-t", 2)
    run = perf("nee", "stat", "--json", "--latency", "--by", "symbol", *JUMP, *RULES,
               *target.drive())
    rows = json_lines(run.stderr)
    assert [(float(row["counter-value"]), row["exact"]) for row in rows] == [(400, True)] * 20
    assert run.stdout == alone("-n", 2, "-t", 2)


def test_arguments_and_threads_in_a_trace(workload):
    target = workload(*SCREEN, "-w", "-n", 1, "-t", 2)
    run = trace(*JUMP, "-e", "elwfp:rule_23", *target.drive())
    by_thread = {}
    for hit, payment in zip(run.hits, column(run, "payment")):
        by_thread.setdefault((hit["pid"], hit["tid"]), []).append(payment)
    assert sorted(by_thread) == [(target.pid, -2), (target.pid, -1)]
    assert sorted(by_thread.values()) == [list(range(start, start + 100))
                                          for start in (0, 100 << 20)]


def test_when_the_room_runs_out(workload):
    probes = [word for rule in range(10, 30) for word in (
        "-e", f"elwfp:rule_{rule}", "--filter", f"payment < {rule} && payment != {rule}00")]
    run = perf("nee", "stat", *JUMP, *probes, *workload(*SCREEN, "-w", "-n", 1).drive(),
               status=None)
    assert "no room left for a stub" in run.stderr
    if HAS_LWFP:
        run = count(*IMAGE, *probes, *workload(*SCREEN, "-w", "-n", 1).drive())
        assert run.counts == list(range(10, 30)) and not any(run.inexact)


def test_what_a_stub_cannot_do_inside_is_refused(workload):
    target = ("-p", workload(EXAMPLE, "-w").pid)
    assert "cannot read memory" in refusal("trace", *JUMP, "-e", "elwfp:check_account",
                                           "--fetch", "seed=+0(%dx):u64", *target)
    assert "enters or leaves" in refusal("stat", *JUMP, "-e", "elwfp:enclave_entry", *target)


@pytest.mark.parametrize("cycles", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_attaching_and_dying_with_threads_inside(workload, spawn, cycles):
    target = workload(*SCREEN, "-w", "-n", 0, "-t", 2)
    pristine = text_of(target)
    print(file=target.process.stdin, flush=True)
    for cycle in range(cycles):
        tool = spawn("perf", "nee", "stat", *["--latency"] * (cycle % 2), *JUMP, *RULES,
                     "-p", target.pid, "--", "sh", "-c", "echo armed; read a",
                     stderr=subprocess.DEVNULL)
        assert tool.stdout.readline() == "armed\n" and text_of(target) != pristine
        tool.send_signal(signal.SIGINT if cycle % 2 else signal.SIGKILL)
        tool.communicate("\n", timeout=TIMEOUT)
        deadline = time.monotonic() + TIMEOUT
        while has_our_memory(target):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert text_of(target) == pristine
    target.process.terminate()
    counts = loader_counts(target.finish())
    assert counts["calls"] == 100 * counts["ecalls"] > 0


@pytest.mark.parametrize("size", [[], pytest.param(["huge"], marks=pytest.mark.slow)])
def test_a_library_oss_fork_copies_the_code_without_its_jumps(workload, size):
    target = workload(*LIBRARY_OS, "copy", *size)
    script = r"exec </proc/$0/fd/1; printf '3\nfork\n2\n' >/proc/$0/fd/0; head -4"
    run = count(*JUMP_IN_WORK, "-p", target.pid, "--", "sh", "-c", script, target.pid)
    assert re.findall(r"(\d+) calls", run.stdout) == ["3", "7", "2"]
    # The child's own calls are counted only if it is found in time.
    assert run.counts[0] >= 5 and (run.counts == [12] or run.inexact == [True])


def test_a_library_os_is_left_as_it_was(workload):
    target = workload(*LIBRARY_OS, "copy")
    assert count(*JUMP_IN_WORK, "-p", target.pid, "--", "true").counts == [0]
    assert not has_our_memory(target)
    assert target.ask("fork") == "program: 7 calls\n"


@pytest.mark.parametrize("state, cause", [
    ("signal", "a thread stays where its jump would go"),
    pytest.param("execve", "busy loading code", marks=pytest.mark.slow)])
def test_no_jump_is_written_under_a_thread_that_is_out_on_an_ocall(workload, state, cause):
    target = workload(*LIBRARY_OS)
    assert target.ask(state) == "WAITING\n"
    assert cause in refusal("stat", *JUMP_IN_WORK, "-p", target.pid, "--", "true")


def test_a_library_oss_own_code_gets_no_jump(workload):
    assert "knows its own code by address" in refusal(
        "stat", "--backend", "jump", "-e", "elwfp:PalStreamWrite", "-p", workload(*LIBRARY_OS).pid)
