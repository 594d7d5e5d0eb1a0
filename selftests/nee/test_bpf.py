# SPDX-License-Identifier: GPL-2.0
"""--bpf: where programs go, what they see and drop, and how their maps are printed."""

import csv
import os
import time
from collections import Counter
from pathlib import Path

import pytest

import enclaves
from bpf_objects import CALLER, example, fixture, in_kernel, maps_in, stat
from harness import BUILD, TIMEOUT, TOOL_FAILED, json_lines, perf, refusal
from recordings import record, samples

PAINT = (*fixture("paint"), "--", CALLER, "paint", 120)
HOOKS = ["TRACEPOINT", "RAW_TRACEPOINT", "KPROBE", "KRETPROBE", "FENTRY", "FEXIT", "LSM"]


def test_every_kind_of_hook_runs_and_nothing_outlives_sigkill(workload):
    before = in_kernel()
    run = stat("-e", "syscalls:sys_enter_getsid", *fixture("hooks"), "--", CALLER, "session", 100)
    # The kernel turns a pid that it does not know away before it asks a security module.
    assert run.maps == {"runs": [(hook, 80 if hook == "LSM" else 100) for hook in HOOKS]}
    assert run.counts == [0] and "hits for which on_TRACEPOINT returns 0 are dropped" in run.stderr

    tool = workload("perf", "nee", "record", *fixture("hooks"), *fixture("paint"), "--",
                    CALLER, "wait", 0)
    assert Counter(kind for kind, _ in in_kernel() - before)["program"] >= 9
    tool.process.kill()
    deadline = time.monotonic() + TIMEOUT
    while in_kernel() - before and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not in_kernel() - before and "runs" not in os.listdir("/sys/fs/bpf")


def test_maps_are_printed_by_their_types():
    run = stat("-e", "elwfp:paint", *PAINT)
    calls = Counter((["red", "green", "red", ""][call % 4], call % 3 - 1) for call in range(120))
    assert {(key["colour"], key["shade"]): value for key, value in run.maps.pop("strokes")} == {
        (colour, shade): {"count": count, "shades": count * shade, "low": 5, "high": 17,
                          "seen": True, "pair": [1, 2], "inner": 5}
        for (colour, shade), count in calls.items()}
    assert run.maps == {"untyped": [(700, 120)], "calls": 120, "motto": 'a,"b"\033'}
    assert run.counts == [40] and "80 hits were dropped by a BPF program" in run.stderr


@pytest.mark.slow
def test_maps_as_text_and_csv():
    text = perf("nee", "stat", "-e", "duration_time", *PAINT).stderr
    assert ' strokes[{colour="green", shade=-1}] = {count=10, shades=-10, low=5, ' in text
    assert ' motto = "a,\\"b\\"\\x1b"\n' in text and "dropped" not in text
    rows = list(csv.reader(perf("nee", "stat", "-x,", "-e", "duration_time", *PAINT)
                           .stderr.splitlines()))
    assert {len(row) for row in rows} == {7}
    values = {row[2]: row[0] for row in rows}
    assert values['strokes[{colour="red", shade=1}].pair[1]'] == "2"
    assert values["motto"] == 'a,"b"\\x1b'


@pytest.mark.slow
def test_a_full_map_is_reported():
    run = stat("-e", "duration_time", *fixture("paint"), "--", CALLER, "shades", 100)
    assert len(run.maps["strokes"]) == 64 and "map strokes is full" in run.stderr


@pytest.mark.slow
def test_record_has_only_the_samples_that_the_program_keeps():
    assert " calls = 120\n" in record(*PAINT).stderr
    assert samples() == [("elwfp:paint", ("paint",))] * 40


@pytest.mark.slow
def test_a_program_runs_beside_a_timed_probe_and_drops_nothing():
    run = stat("--latency", "-e", "elwfp:paint", *PAINT)
    assert run.counts == [120] and run.maps["calls"] == 120


def test_usdt_arguments_reach_libbpfs_macros_beside_a_fetch():
    run = perf("nee", "trace", "--json", *fixture("tick"), "-e", "usdt:caller:tick",
               "--fetch", "step=arg2", "-o", "hits", "--", CALLER, "tick", 40)
    assert [hit["args"] for hit in json_lines(Path("hits").read_text())] == [{"step": -4}] * 10
    lines = json_lines("\n".join(line for line in run.stderr.splitlines() if line[0] == "{"))
    assert maps_in(lines) == {"sums": [60, -100, -40], "arguments": 3}


def test_ring_records_from_the_kernels_hooks_are_in_order_with_the_trace():
    run = perf("nee", "trace", "--json", "-o", "trace", *fixture("announce"), "-e",
               "syscalls:sys_exit_getsid", "--", CALLER, "session", 2, "send", 1)
    rows = [(row["comm"], row["args"].get("value", "exit"))
            for row in json_lines(Path("trace").read_text())]
    # The first call asks about a pid that the kernel does not know. A packet has no task.
    assert rows == [("caller", step) for step in (
        "TRACEPOINT", "TAIL_CALL", "FENTRY", "exit",
        "TRACEPOINT", "TAIL_CALL", "FENTRY", "LSM", "exit")] + [("", "XDP")]
    assert "inexact" not in run.stderr


@pytest.mark.slow
def test_list_names_the_probe_of_a_program(workload):
    workload("perf", "nee", "stat", *fixture("paint"), "--", CALLER, "wait", 0)
    assert "    on probe elwfp:paint\n" in perf("nee", "list", "--bpf-prog", "on_paint").stdout


@enclaves.needs_sgx
def test_a_program_sees_an_enclaves_registers_and_memory():
    run = stat(*enclaves.CHECK_ACCOUNT, "--fetch", "+0(%sp) @+0:char[4]", *fixture("account"),
               "--", enclaves.EXAMPLE, "-n", 2)
    calls = enclaves.loader_counts(run.stdout)["calls"]
    assert calls == 200 and run.counts == [20]
    assert run.maps == {"calls": calls, "positions": 2 * sum(range(100)), "fetched": calls,
                        "absent": calls, "magic": "\x7fELF"}


@pytest.mark.slow
@enclaves.needs_sgx
def test_a_program_reads_usdt_arguments_in_an_enclave():
    enclave = BUILD / "selftests/usdt/enclave.elf"
    run = stat("-e", "usdt:test:guarded", *fixture("places"), "--image", enclave, "--",
               enclaves.EXAMPLE, "-n", 1, enclave)
    assert (run.maps["vector"]["number"], run.maps["stack"], run.maps["host"]) == (2.5, -5, 3)


@pytest.mark.slow
def test_a_probe_that_never_came_is_an_error():
    run = stat("-e", "duration_time", *fixture("tick"), "--", "true", status=TOOL_FAILED)
    assert "usdt:caller:tick: " in run.stderr


@pytest.mark.slow
@pytest.mark.parametrize("options, cause", [
    (("--bpf", "absent.o"), "absent.o"),
    (("--bpf", CALLER), "is not a usable BPF object"),
    (fixture("nowhere"), "never to 'tracepoint/syscalls/sys_enter_nothing': this kernel has no"),
    (("-a", *fixture("paint")), "elwfp:paint needs a process"),
    (example("xdp_drop"), "give --interface"),
    ((*example("xdp_drop"), "--interface", "eth9"), "there is no interface 'eth9'"),
    (("--interface", "lo"), "--interface needs --bpf"),
])
def test_refusals(options, cause):
    assert cause in refusal("stat", *options, "--", "touch", "ran")
    assert not os.path.exists("ran")
