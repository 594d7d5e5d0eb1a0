# SPDX-License-Identifier: GPL-2.0
"""stat --by, and --latency of system calls, where the kernel sums them up."""

import csv
import os
import subprocess

import pytest

import enclaves
from bpf_objects import CALLER, example, stat
from harness import TIMEOUT, json_lines, perf, refusal

OPENAT = ("-e", "syscalls:sys_enter_openat")
GETSID = ("-e", "syscalls:sys_enter_getsid")
FAMILY = ("session", 10, "thread", 200, "child", 30)


def table(run, *keys):
    return [(*(row[key] for key in keys), row["count"]) for row in run.rows if keys[0] in row]


def pid_of(run):
    return int(run.stdout.split()[-1])


def test_who_opens_files_in_the_whole_system():
    text = perf("nee", "stat", "-a", "--by", "comm", *OPENAT, "--", CALLER, "open", 700).stderr
    assert text.split("\n\n")[1].split()[:3] == ["700", OPENAT[1], 'comm="caller"']


def test_a_command_is_counted_with_its_threads_and_children_and_no_one_else(spawn):
    spawn("sh", "-c", f"while {CALLER} session 50 nap 2; do :; done >/dev/null")
    run = stat("--by", "pid, TID", *GETSID, "-e", "page-faults", "--", CALLER, *FAMILY, "nap", 4)
    thread, child, main = table(run, "pid", "TID")
    assert main == (pid_of(run), pid_of(run), 10) and thread[::2] == (pid_of(run), 200)
    assert thread[1] != thread[0] and child[0] == child[1] != main[0] and child[2] == 30
    assert run.rows[-1]["event"] == "page-faults" and run.counts[-1] > 0
    assert stat("-i", "--by", "comm", *GETSID, "--", CALLER, *FAMILY).counts == [210]


@pytest.mark.slow
def test_counts_start_at_exec_as_those_of_perf_stat_do():
    command = ("-e", "raw_syscalls:sys_enter", "--", CALLER, "open", 20)
    assert sum(stat("--by", "id", *command).counts) == stat(*command).counts[0]


@pytest.mark.slow
def test_a_running_process_by_cpu(workload):
    run = stat("--by", "cpu", *GETSID, *workload(CALLER, "wait", 0, "session", 20, "child", 40,
                                                 "wait", 0).drive())
    assert sorted(table(run, "cpu")) == [(0, 30), (1, 30)]


@pytest.mark.slow
def test_inside_a_pid_namespace_ids_are_its_own():
    run = subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", "perf", "nee", "stat", "-j",
                          "--by", "pid", *GETSID, "--", CALLER, "session", "10", "child", "30"],
                         capture_output=True, text=True, timeout=TIMEOUT, check=True)
    assert [(row["pid"], float(row["counter-value"])) for row in json_lines(run.stderr)] == [
        (pid_of(run) + 1, 30), (pid_of(run), 10)]


@pytest.mark.slow
def test_a_tracepoints_fields_as_keys_and_in_filters():
    run = stat("--by", "filename,dfd", *OPENAT, *OPENAT, "--filter",
               'dfd < 0 && !(flags & 3) && filename != "/dev/null"', "--", CALLER, "open", 40)
    missing = ("/no/such/file", -100, 10)
    assert table(run, "filename", "dfd") == [("/dev/null", -100, 30), missing, missing]
    run = stat("--by", "filename,args.pid", "-e", "sched:sched_process_exec", "--", CALLER)
    assert table(run, "filename", "args.pid") == [(str(CALLER), pid_of(run), 1)]


@pytest.mark.slow
def test_it_needs_no_lwfp():
    def without_lwfp(*arguments):
        script = 'mount -t tmpfs none /sys/bus/event_source/devices/lwfp/ && exec "$@"'
        command = ["unshare", "--mount", "sh", "-c", script, "sh", "perf", "nee", "stat", "-x,",
                   "--by", "comm", *arguments, "--", CALLER, "open", "7", "paint", "5"]
        return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT).stderr

    text = without_lwfp(*OPENAT, *example("openat_count"))
    assert f"7,,{OPENAT[1]}," in text and '7,,"opens[""caller""]"' in text
    assert "5,,elwfp:paint," in without_lwfp("-e", "elwfp:paint")


def test_a_probes_arguments_as_keys():
    run = stat("--by", "di:s32,+0(%si):string,comm", "-e", "elwfp:paint", "--filter", "di:s32 < 0",
               "--", CALLER, "paint", 120)
    assert table(run, "di:s32", "+0(%si):string", "comm") == [
        (-1, "red", "caller", 20), (-1, None, "caller", 10), (-1, "green", "caller", 10)]
    run = perf("nee", "stat", "-x;", "--by", "arg2", "-e", "usdt:caller:tick", "--",
               CALLER, "tick", 5)
    rows = [(row[0], row[2], row[7]) for row in csv.reader(run.stderr.splitlines(), delimiter=";")]
    assert rows[0] == ("2", "usdt:caller:tick", "-1") and len(rows) == 4


@pytest.mark.slow
@enclaves.needs_sgx
def test_an_enclaves_register_as_the_key():
    run = stat("--by", "di:u8", *enclaves.CHECK_ACCOUNT, "--", enclaves.EXAMPLE, "-n", 3)
    assert table(run, "di:u8") == [(position, 3) for position in range(100)]


def test_a_full_map_is_reported_and_the_total_is_kept():
    run = stat("--by", "di", "-M", 8, "-e", "elwfp:paint", "--", CALLER, "shades", 100)
    assert table(run, "di", "map_full") == [*((hex(key), False, 1) for key in range(8)),
                                            (None, True, 92)]
    assert [row["exact"] for row in run.rows] == [True] * 8 + [False] and not run.stderr


def test_the_latency_of_a_system_call():
    run = stat("--latency", "-e", "syscalls:sys_enter_nanosleep,syscalls:sys_enter_exit_group",
               "-e", "duration_time", "--", CALLER, "nap", 5)
    naps, exits, duration = run.rows
    assert naps["count"] == sum(bucket["count"] for bucket in naps["histogram"]) == 5
    assert naps["histogram"][0]["max_ns"] >= 20e6 and 20e6 <= naps["mean_ns"] <= naps["max_ns"]
    assert naps["histogram"][-1]["min_ns"] <= naps["max_ns"] <= naps["histogram"][-1]["max_ns"]
    assert 5 * naps["mean_ns"] < duration["count"]
    assert (exits["count"], exits["max_ns"]) == (0, None)


@pytest.mark.slow
def test_latency_by_result_and_by_interval():
    run = stat("--latency", "--by", "ret", "-I", 30, "-e", "syscalls:sys_exit_openat", "--filter",
               "ret < 0", "--", CALLER, "open", 40, "nap", 5, "open", 8)
    assert {key for key, count in table(run, "ret") if count} == {-2} and sum(run.counts) == 12
    assert len({row["interval"] for row in run.rows}) > 1


@pytest.mark.slow
@pytest.mark.parametrize("options, cause", [
    (("--by", "comm", "-e", "cycles"), "needs a probe or a tracepoint"),
    (("--by", "colour", *GETSID), "it has comm, pid, tid, cpu, __syscall_nr, args.pid"),
    (("--by", "comm,,pid", *GETSID), "an empty or a repeated key"),
    (("--by", "comm,pid,tid,cpu", *GETSID), "at most 3 keys"),
    (("--by", "+8(", "-e", "elwfp:paint"), "--by +8(: "),
    (("--by", "comm", *GETSID, "--filter", "%di == 1"), "has no registers"),
    (("--latency", "-e", "sched:sched_switch"), "needs a function or a system call"),
])
def test_refusals(options, cause):
    assert cause in refusal("stat", *options, "--", "touch", "ran")
    assert not os.path.exists("ran")
