# SPDX-License-Identifier: GPL-2.0
"""list and stat of BPF programs that something else has loaded."""

import csv
import re
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, TOOL_FAILED, json_lines, perf, refusal
from hooks import CALLS, DELAY, DELAY_NS, HOLDER, KINDS, LONG_DELAY_NS, PARTS, PORT, sysctl

STATISTICS = Path("/proc/sys/kernel/bpf_stats_enabled")


def listed(*arguments):
    rows = json_lines(perf("nee", "list", "--json", "--bpf-prog", *arguments).stdout)
    return {row["name"]: row for row in rows}


def held_by(holder):
    """What the kernel itself says of each program, by id."""
    files = Path(f"/proc/{holder.pid}/fdinfo").iterdir()
    infos = [dict(re.findall(r"(\w+):\t(.*)", file.read_text())) for file in files]
    return {int(info["prog_id"]): info for info in infos if "prog_type" in info}


def stat(which, *arguments):
    result = perf("nee", "stat", "--json", "--bpf-prog", which, *arguments)
    return {row["event"]: row for row in json_lines(result.stderr)}


def runs(row):
    return int(float(row["counter-value"]))


def test_list_gives_attach_points_and_sizes(workload):
    held = {**held_by(workload(HOLDER, KINDS)), **held_by(workload(HOLDER, PARTS))}
    rows = {name: row for name, row in listed().items() if row["id"] in held}
    assert {name: row["attach_points"] for name, row in rows.items()} == {
        "on_tracepoint": ["tracepoint sys_enter_openat"],
        "on_event_by_ioctl": ["tracepoint sys_enter_read"],
        "on_raw_tracepoint": ["raw_tracepoint sched_process_exec"],
        "on_kprobe": ["kprobe vfs_mkdir"],
        "on_kretprobe": ["kretprobe vfs_mkdir"],
        "on_fentry": ["fentry vfs_rmdir"],
        "on_lsm": ["lsm inode_mkdir"],
        "on_nothing": [],
        "look_up_and_go_on": ["tracepoint sys_enter_getppid"],
        "read_the_task": ["tail_call stages[1]"],
        "after_the_pid": ["fexit __task_pid_nr_ns"],
    }
    for row in rows.values():
        info = held[row["id"]]
        assert row["tag"] == info["prog_tag"]
        assert row["verifier_steps"] == int(info["verified_insns"])
    assert rows["on_nothing"]["translated_bytes"] == 2 * 8
    assert 0 < rows["on_nothing"]["jit_bytes"] < rows["read_the_task"]["jit_bytes"]

    text = perf("nee", "list", "--bpf-prog", f"ON_K*,{rows['on_lsm']['id']}").stdout
    assert re.findall(r"^\d+: (\w+)", text, re.MULTILINE) == ["on_kprobe", "on_kretprobe", "on_lsm"]


@pytest.mark.slow
def test_list_finds_xdp_without_a_link():
    script = f"{HOLDER} {PORT} calls 0 && perf nee list --bpf-prog drop_one_port"
    assert b"on xdp lo\n" in subprocess.check_output(["unshare", "-n", "sh", "-c", script],
                                                     timeout=TIMEOUT)


def test_stat_counts_and_times_each_run(workload):
    holder = workload(HOLDER, DELAY)
    holder.ask(7)
    [(program, _)] = held_by(holder).items()
    row = stat(program, *holder.drive(200))["delay_every_getppid"]

    # The process that drives it asks for its parent too, once before the run starts.
    counted = held_by(holder)[program]["run_cnt"]
    assert 200 <= runs(row) <= int(counted) <= 203
    assert 0.96 * DELAY_NS <= row["p50_ns"] < LONG_DELAY_NS * 0.96 <= row["p99_ns"]
    assert row["mean_ns"] >= 0.95 * DELAY_NS + 0.04 * LONG_DELAY_NS
    assert row["cpu_percent"] == pytest.approx(
        100 * runs(row) * row["mean_ns"] / row["event-runtime"], rel=0.01)
    assert 0 < row["p50_floor_ns"] < DELAY_NS and 0 < row["mean_floor_ns"] < DELAY_NS

    holder.ask(5)
    assert held_by(holder)[program]["run_cnt"] == counted
    assert STATISTICS.read_text() == "0\n"


def test_stat_of_all_explains_a_tail_call(workload):
    holder = workload(HOLDER, PARTS)
    text = perf("nee", "stat", "--bpf-prog", "all", *holder.drive(50)).stderr
    assert re.search(r" 5[0-3]( +\d+){3} +[\d.]+  look_up_and_go_on\n", text), text
    assert re.search(r"( +\d+){4} +[\d.]+  after_the_pid\n", text), text
    assert re.search(r" 0( +-){3} +0.000  read_the_task  \(tail calls", text), text
    assert "Floor: an empty program" in text and "nee_timer" not in text


@pytest.mark.slow
def test_stat_follows_a_program_that_the_command_loads():
    rows = stat("delay_*", "--no-percentiles", "--", HOLDER, DELAY, "calls", 2000)
    assert runs(rows["delay_every_getppid"]) == 2000
    assert rows["delay_every_getppid"]["p50_ns"] is None


@pytest.mark.slow
def test_intervals_add_up(workload):
    holder = workload(HOLDER, DELAY)
    [program] = held_by(holder)
    text = perf("nee", "stat", "-x,", "-I", 50, "--bpf-prog", program, *holder.drive(1000)).stderr
    lines = list(csv.reader(text.splitlines()))
    assert len(lines) > 1 and {line[3] for line in lines} == {"delay_every_getppid"}
    assert 1000 <= sum(int(line[1]) for line in lines) <= int(held_by(holder)[program]["run_cnt"])


@pytest.mark.slow
def test_an_interpreted_program_has_no_percentiles(workload):
    with sysctl("net.core.bpf_jit_enable", "0"):
        holder = workload(HOLDER, CALLS)
    row = stat("on_read", *holder.drive(1))["on_read"]
    assert runs(row) and row["p50_ns"] is None and "interpreted" in row["note"]


@pytest.mark.slow
def test_a_program_that_is_not_there_is_an_error():
    assert "the name 'absent'" in refusal("list", "--bpf-prog", "absent")
    assert "the id '999999'" in refusal("stat", "--bpf-prog", 999999, "--", "touch", "ran")
    assert not Path("ran").exists()
    assert "the name 'absent'" in refusal("stat", "--bpf-prog", "absent", "--", "true")


@pytest.mark.slow
def test_a_user_is_told_what_is_needed(as_nobody):
    result = perf("nee", "list", "--bpf-prog", status=TOOL_FAILED, **as_nobody)
    assert "needs root" in result.stderr
