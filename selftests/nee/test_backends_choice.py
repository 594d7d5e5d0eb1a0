# SPDX-License-Identifier: GPL-2.0
"""Which back end a site gets, and what is said where the kernel has too little."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from backends import HAZARDS, need, need_stock_kernel, paranoia, warnings
from harness import (BUILD, IMAGES, LOADER, PUPPET, SHAPES, TIMEOUT, TOOL_FAILED, count, own_count,
                     refusal)
from recordings import CHECKSUM, DWARF, OUT_TO_MAIN, loading, record, samples, stacks_to_main
from traces import CALLER, trace
from usdt import GUARDED, SERVER

host = pytest.mark.host
HOT = ("-e", "elwfp:hot")


def without_privilege(*arguments, status=0):
    """Runs perf nee with no capabilities, which leaves it debug registers and no BPF."""
    need_stock_kernel("breakpoints")
    if paranoia() != 2:
        pytest.skip("kernel.perf_event_paranoid is not 2")
    drop = [] if os.geteuid() else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    run = subprocess.run([*drop, "perf", "nee", *map(str, arguments)], capture_output=True,
                         text=True, timeout=TIMEOUT)
    assert run.returncode == status, run.stderr
    return run


@host
def test_each_site_gets_the_back_end_that_fits(puppet):
    need_stock_kernel("uprobes", "breakpoints", "bpf")
    puppet.ask("publish 1 hot_copy")
    events = ("-e", "elwfp:hot*@puppet,elwfp:hot_[ac]*")
    run = count("--no-inherit", *events, *puppet.drive("call hot 2; call 1 5"))
    assert run.counts == [2, 7]
    assert run.stderr.splitlines() == [
        "perf nee: elwfp:hot*@puppet: used 1 uprobe",
        "perf nee: elwfp:hot_[ac]*: used 1 uprobe and 1 debug register"]


@host
def test_an_instruction_that_uprobes_refuse_gets_a_debug_register():
    need_stock_kernel("uprobes", "breakpoints", "bpf")
    run = count("--no-inherit", "-e", "elwfp:odd_*", "--", HAZARDS, "odd")
    assert run.counts == [2] and "used 1 uprobe and 1 debug register" in run.stderr


@host
def test_four_sites_fit_and_a_fifth_is_an_error(puppet):
    need_stock_kernel("breakpoints")
    puppet.ask("; ".join(f"publish {slot} made{slot}" for slot in range(5)))
    assert count("-e", "elwfp:made[0-3]", *puppet.drive("call 0 1; call 3 2")).counts == [3]
    line = refusal("stat", "-e", "elwfp:made*", "-p", puppet.pid, "--", "touch", "ran")
    assert "four debug registers" in line and "LWFP would" in line and not Path("ran").exists()

    orders = [f"compile made{index} 1" for index in range(5)]
    run = count("-e", "elwfp:made*", "--", PUPPET, *orders, status=TOOL_FAILED)
    assert run.counts == [None] and "LWFP would" in run.stderr and own_count(run.stdout) == 5


@host
def test_what_a_forced_back_end_cannot_do(puppet, workload):
    need("uprobes", "breakpoints", "bpf")
    assert "anonymous memory" in refusal("stat", "--backend", "UPROBE", "-e",
                                         f"elwfp:{puppet.arena:#x}", "-p", puppet.pid)
    assert "semaphore" in refusal("stat", "--backend", "breakpoint", *GUARDED, "-p",
                                  workload(SERVER).pid)
    assert "lwfp, uprobe or breakpoint" in refusal("stat", "--backend", "kprobe", "--", "true")


@host
def test_a_vector_register_is_known_to_a_jump_and_not_to_a_uprobe():
    need_stock_kernel("uprobes", "bpf")
    wide = ("-e", "elwfp:wide", "--fetch", "a=%di:s32,b=%xmm0", "--", CALLER, "wide")
    assert trace(*wide).values == [{"a": -5, "b": 0.1}]
    run = trace("--backend", "uprobe", *wide)
    assert run.values == [{"a": -5, "b": None}] and "without LWFP" in warnings(run)[0]


@host
def test_children_of_a_running_process_are_a_reported_gap(puppet):
    need_stock_kernel("breakpoints")
    run = count("--backend", "breakpoint", *HOT, *puppet.drive("call hot 3; fork hot 0"))
    assert (run.counts, run.inexact) == ([3], [True])
    # A poll may find the child as it ends.
    assert "child" in run.stderr or "it ended before it could be armed" in run.stderr


@host
def test_code_that_comes_after_the_holds_have_ended_is_a_reported_gap():
    need_stock_kernel("breakpoints")
    # It exits at once, so that only the last look is likely to find the library.
    busy = ("import ctypes, os\nfor _ in range(20001): os.getppid()\n"
            f"ctypes.CDLL('{SHAPES}'); os._exit(0)")
    run = count("--backend", "breakpoint", "-e", "elwfp:exercise", "--", "/usr/bin/python3", "-Sc",
                busy)
    assert run.inexact == [True] and "calls in that gap were missed" in run.stderr


@host
@pytest.mark.parametrize("name", ["uprobe", "breakpoint"])
def test_the_command_runs_on_if_the_tool_is_killed(name, workload):
    need("uprobes", "breakpoints", "bpf")
    tool = workload("perf", "nee", "stat", "--backend", name, *HOT, "--", PUPPET)
    assert own_count(tool.ask("call hot 2")) == 2
    tool.process.send_signal(signal.SIGKILL)
    assert own_count(tool.ask("threads 1; fork hot 1; until-clean hot")) == 5
    deadline = time.monotonic() + TIMEOUT
    while "TracerPid:\t0\n" not in Path(f"/proc/{tool.ready[1]}/status").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@host
def test_a_user_without_bpf_counts_traces_and_records():
    registers = ("--backend", "breakpoint")
    step = (*registers, "-e", "elwfp:step@caller")
    run = without_privilege("stat", "-x,", *step, "--", CALLER, "fork", 5)
    assert run.stderr.startswith("6,,elwfp:step") and "debug register" in run.stderr

    fetch = "a=%di:s32,b=%di:u8,c=$arg8:s64,d=+0(%dx):s16,e=+2(%dx):b3@2/8,f=@level:s32"
    run = without_privilege("trace", *registers, "-e", "elwfp:wide", "--fetch", fetch,
                            "--", CALLER, "wide")
    assert run.stdout.endswith(" a=-5 b=251 c=-8 d=-1 e=5 f=(fault)\n") and "BPF" in run.stderr

    without_privilege("record", "-N", *registers, *CHECKSUM, *DWARF,
                      *loading("image.so", "--calls", 20, "--work", 1))
    found = samples()
    assert (len(found), stacks_to_main(found)) == (20, {OUT_TO_MAIN})

    run = without_privilege("stat", *step, "--filter", "di == 1", "--", CALLER, "steps", 2,
                            status=TOOL_FAILED)
    assert "its filter needs BPF" in run.stderr


@host
def test_sampling_and_flame_graphs_need_no_lwfp():
    need_stock_kernel("sampling")
    record("-e", "cpu-clock:u", "-F", 2000, "--flamegraph", "graph.html",
           *loading("image.so", "--calls", 500, "--work", 20000))
    assert OUT_TO_MAIN in stacks_to_main(samples())
    assert "checksum" in Path("graph.html").read_text()


@pytest.mark.parametrize("place", ["guest", pytest.param("host", marks=host)])
def test_dual_mapped_code_gets_a_debug_register(place, workload):
    need("breakpoints")
    target = workload(HAZARDS)
    run = count("-e", f"elwfp:{target.ready[2]}", *target.drive("rewrite"))
    assert run.counts == [own_count(run.stdout)] == [10] and "1 debug register" in run.stderr


def test_lwfp_and_a_debug_register_share_an_event(puppet):
    puppet.perf_map.write_text(f"{puppet.shared:x} 8 made_shared\n{puppet.arena:x} 8 made_own\n")
    shared = (puppet.shared - puppet.arena) // 64
    run = trace("-e", "elwfp:made_*", "--fetch", "i=%di:u32", "--filter", "di > 0",
                *puppet.drive(f"call 0 2; call {shared} 3"))
    assert [(hit["symbol"], hit["args"]["i"]) for hit in run.hits] == [
        ("made_own", 1), ("made_shared", 1), ("made_shared", 2)]
    assert "used 1 LWFP site and 1 debug register" in run.stderr


@pytest.mark.slow
def test_stacks_from_an_image_in_shared_memory():
    record(*CHECKSUM, *DWARF, *loading("image.so", "--map", "shared", "--calls", 20, "--work", 1))
    found = samples()
    assert (len(found), stacks_to_main(found)) == (20, {OUT_TO_MAIN})


@host
@pytest.mark.lab
@pytest.mark.slow
def test_our_kernel_with_lwfp_off():
    image = IMAGES / "image.so"
    run = subprocess.run(
        [BUILD.parent / "scripts/lab", "--append", "lwfp=off", "--", "perf", "nee", "stat", "-x,",
         "-e", "elwfp:checksum,elwfp:call_image", "--image", image, "--", LOADER, "--calls", "20",
         "--work", "1", image], capture_output=True, text=True, timeout=TIMEOUT)
    assert [line.split(",")[0] for line in run.stderr.splitlines()] == ["20", "1"]
