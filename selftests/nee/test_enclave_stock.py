# SPDX-License-Identifier: GPL-2.0
"""Without LWFP, an enclave is found from its mappings and sampled by stopping its threads."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from enclaves import (CHECK_ACCOUNT, EXAMPLE, EXAMPLE_ELF, EXAMPLE_HOST, ENTRY, HOST, SPLIT,
                      hosting, loader_counts, plain_samples)
from harness import BUILD, TIMEOUT, json_lines, perf, refusal
from recordings import DWARF, record, stacks_to_main, stock

HAS_LWFP = Path("/sys/bus/event_source/devices/lwfp").exists()
# Naming another back end rules LWFP out.
STOCK = ("--backend", "uprobe") if HAS_LWFP else ()
SAMPLING = (*STOCK, "-e", "cpu-clock:u", "-F", 1000)
IMAGE = ("--image", EXAMPLE_ELF)
# Before a test replaces $HOME, under which scripts/lab finds its cache.
ENVIRONMENT = dict(os.environ)
# Enough to outlast the stopper's start, which is slow in the guest.
ECALLS = 1000
SPLIT_FOREVER = (EXAMPLE, "-w", "-m", "split", "-n", 0)

needs_sgx = pytest.mark.skipif(not Path("/dev/sgx_enclave").exists(),
                               reason="it needs SGX or the SGX model")
slow = pytest.mark.slow


def stops(result):
    return int(re.search(r"enclaves: used ptrace, for (\d+) stops", result.stderr)[1])


def check_split(outermost=EXAMPLE_HOST):
    stacks = [stack for _, stack in plain_samples() if stack[0] in SPLIT]
    assert len(stacks) > 20
    for stack in stacks:
        whole = SPLIT[stack[0]] + outermost
        assert stack[:len(whole)] == whole
    assert Counter(stack[0] for stack in stacks).most_common(1)[0][0] == "stretch_70"


def tracer_of(pid):
    return int(re.search(r"TracerPid:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.host
@pytest.mark.lab
@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=slow)])
@pytest.mark.parametrize("tests, options", [
    (__file__, ["--icount"]), (Path(__file__).with_name("test_enclave_jumps.py"), [])],
    ids=["samples", "jumps"])
def test_with_lwfp_off(tests, options, marks):
    run = subprocess.run(
        [BUILD.parent / "scripts/lab", *options, "--append", "lwfp=off", "--", "env",
         "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-m",
         f"{marks} and not host", tests],
        capture_output=True, text=True, timeout=3 * TIMEOUT, stdin=subprocess.DEVNULL,
        cwd=BUILD.parent, env=ENVIRONMENT)
    assert run.returncode == 0 and "skipped" not in run.stdout, run.stdout + run.stderr


@needs_sgx
def test_a_launched_enclaves_stacks_are_joined_to_the_hosts():
    result = record(*SAMPLING, *DWARF, *IMAGE, "--", EXAMPLE, "-m", "split", "-n", ECALLS,
                    "-s", 3)
    assert loader_counts(result.stdout)["ecalls"] == ECALLS and stops(result) > 10
    check_split()
    assert stock("evlist").split() == ["cpu-clock:u"]
    assert sorted(os.listdir()) == ["perf.data", "perf.data.code"]


@needs_sgx
@slow
def test_every_thread_of_a_running_process_is_sampled_under_g(workload):
    target = workload(EXAMPLE, "-w", "-m", "split", "-n", ECALLS // 2, "-t", 3)
    record(*SAMPLING, "-g", *IMAGE, *target.drive())
    check_split(EXAMPLE_HOST[:-1])
    lines = stock("script", "-G", "-F", "tid,ip,sym").splitlines()
    assert len({line.split()[0] for line in lines if "stretch_70" in line}) == 3


@needs_sgx
@slow
def test_a_child_with_the_default_event_and_an_image_among_its_arguments():
    record(*STOCK, "-F", 1000, "--", "sh", "-c", '"$@"; true', "sh", EXAMPLE, "-m", "split",
           "-n", ECALLS, EXAMPLE_ELF)
    report = stock("report", "--stdio", "--dsos", "enclave.elf", "--sort", "sym,srcline")
    assert re.search(r"stretch_70 +enclave\.c:\d+", report)


@needs_sgx
@slow
def test_a_listed_image_entered_without_the_vdso():
    record(*SAMPLING, *DWARF, "--", HOST, "spin", "gramine", "own-enclu", "offset", input="200\n",
           **hosting())
    stacks = [stack for _, stack in plain_samples() if stack[0] == "inner"]
    assert len(stacks) > 10
    assert all(stack[1] == "outer" and set(ENTRY) < set(stack) and "main" in stack
               for stack in stacks)


@needs_sgx
@slow
def test_a_probe_in_the_host_beside_samples_in_the_enclave():
    record(*SAMPLING, "-e", "elwfp:enclave_call", *DWARF, *IMAGE, "--", EXAMPLE, "-m", "split",
           "-n", ECALLS)
    assert Counter(event for event, _ in plain_samples())["elwfp:enclave_call"] == ECALLS
    check_split()


@needs_sgx
@slow
def test_samples_that_outrun_the_stops_are_pointed_out(workload):
    target = workload(EXAMPLE, "-w", "-m", "split", "-n", 100)
    result = record(*STOCK, "-e", "cpu-clock/period=200000/u", "-F", 100, *IMAGE, *target.drive())
    assert re.search(r"the \d+ samples in enclaves repeat the stacks of only", result.stderr)


@needs_sgx
@slow
def test_an_event_other_than_time_is_not_followed_inside(workload):
    target = workload(EXAMPLE, "-w", "-n", 5)
    result = record(*STOCK, "-e", "page-faults", *IMAGE, *target.drive())
    assert "page-faults: only LWFP can follow it" in result.stderr and "ptrace" not in result.stderr


@needs_sgx
@pytest.mark.parametrize("victim", ["all", pytest.param("tool", marks=slow)])
def test_the_target_runs_on_when_the_tool_is_killed(workload, spawn, victim):
    target = workload(*SPLIT_FOREVER)
    print(file=target.process.stdin, flush=True)
    tool = spawn("perf", "nee", "record", *STOCK, "-e", "cpu-clock", "-F", 2000, *DWARF, *IMAGE,
                 "-p", target.pid, start_new_session=True)
    while not tracer_of(target.pid):
        assert tool.poll() is None
    os.kill(tool.pid if victim == "tool" else -tool.pid, signal.SIGKILL)
    tool.wait()
    target.process.terminate()
    assert loader_counts(target.finish())["ecalls"] > 0


@needs_sgx
@slow
def test_a_production_enclave_is_refused_and_its_host_profiled():
    result = record(*SAMPLING, *DWARF, "--", EXAMPLE, "-p", "-m", "split", "-n", ECALLS)
    assert "a production enclave" in result.stderr and "DEBUG attribute" in result.stderr
    assert "ptrace" not in result.stderr
    found = [sample for sample in plain_samples() if sample.stack[:2] == EXAMPLE_HOST[:2]]
    assert len(found) > 20 and stacks_to_main(found) == {EXAMPLE_HOST}


@needs_sgx
def test_a_probe_inside_needs_a_jump_or_lwfp(workload):
    target = workload(EXAMPLE, "-w")
    assert "only a jump or LWFP can probe inside an enclave" in refusal(
        "stat", "--backend", "uprobe", *CHECK_ACCOUNT, "-p", target.pid)


def listed(target, *arguments):
    rows = json_lines(perf("nee", "list", "--json", "-p", target.pid, *arguments, "main").stdout)
    [enclave] = [row for row in rows if row["type"] == "enclave"]
    return enclave


@needs_sgx
def test_list_describes_an_enclave(workload):
    target = workload(EXAMPLE, "-w", "-t", 3, "-H")
    assert listed(target, *IMAGE) == {
        "type": "enclave", "base": target.ready[2], "size": 512 << 10, "threads": 3,
        "mode": "debug", "images": [str(EXAMPLE_ELF)]}


@needs_sgx
@slow
def test_list_and_image_explain_a_production_enclave(workload):
    target = workload(EXAMPLE, "-w", "-p")
    enclave = listed(target)
    assert (enclave["mode"], enclave["base"]) == ("production", target.ready[2])
    assert enclave["threads"] == (1 if HAS_LWFP else None)
    assert "a production enclave" in refusal("record", *STOCK, *IMAGE, "-p", target.pid)
