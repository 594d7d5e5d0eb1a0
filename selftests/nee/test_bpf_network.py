# SPDX-License-Identifier: GPL-2.0
"""tc, cgroup and sockops programs, and pinned maps. Each test has namespaces of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from bpf_objects import CALLER, fixture, maps_in
from harness import TIMEOUT, TOOL_FAILED, json_lines

SHORT = ("-n", 240, "-r", 6, "--json")
STAT = ("perf", "nee", "stat", "--json", "-e", "duration_time")
SETUP = "ip link set lo up && mount -t bpf none /sys/fs/bpf"
TALK = ("connect", 7, "send", 20)


def isolated(*command, first="true", then="true", status=0):
    """Runs a command between two scripts, with a new loopback interface and BPF file system."""
    script = f'{SETUP} && {first} || exit; "$@"; status=$?; {then}; exit $status'
    run = subprocess.run(["unshare", "--net", "--mount", "sh", "-c", script, "sh",
                          *map(str, command)], capture_output=True, text=True, timeout=TIMEOUT)
    assert run.returncode == status, run.stderr
    return run


def maps_of(run):
    return maps_in(json_lines(run.stderr))


@pytest.fixture
def cgroup():
    """A new cgroup, so that the programs see no process but the test's."""
    folder = Path(f"/sys/fs/cgroup/perf-nee-test-{os.getpid()}")
    folder.mkdir()
    yield folder
    folder.rmdir()


def joining(cgroup):
    return f"echo $$ >{cgroup}/cgroup.procs"


def test_tc_programs_see_each_packet_in_their_direction():
    run = isolated(*STAT, *fixture("traffic"), "--interface", "lo", "--", CALLER, "send", 20)
    assert maps_of(run) == {"plain": 20, "in": 20, "out": 20}
    run = isolated(*STAT, *fixture("traffic"), "--", "true", status=TOOL_FAILED)
    assert "give --interface" in run.stderr


@pytest.mark.parametrize("qdisc, sides", [
    ("clsact", ["egress", "ingress"]),
    pytest.param("ingress", ["ingress"], marks=pytest.mark.slow)])
def test_list_finds_tc_filters(qdisc, sides):
    filters = (f"tc filter add dev lo {side} bpf da obj {fixture('traffic')[1]} sec tc"
               for side in sides)
    run = isolated("perf", "nee", "list", "--json", "--bpf-prog",
                   first=" && ".join([f"tc qdisc add dev lo {qdisc}", *filters]))
    assert sorted(point for row in json_lines(run.stdout) for point in row["attach_points"]
                  if point.startswith("tc_")) == [f"tc_{side} lo" for side in sides]


def test_cgroup_programs_go_on_the_cgroup_of_a_launched_command(cgroup):
    run = isolated(*STAT, *fixture("sockets"), "--", CALLER, *TALK, first=joining(cgroup))
    assert maps_of(run) == {"connects": 7, "established": 7, "datagrams": 20}


@pytest.mark.slow
def test_cgroup_programs_go_on_the_cgroup_of_a_running_process(cgroup, workload):
    target = workload("sh", "-c", f'{joining(cgroup)} && exec "$@"', "sh", CALLER,
                      "wait", 0, *TALK, "wait", 0)
    outsider = f"{CALLER} send 5 >/dev/null; "
    run = isolated(*STAT, *fixture("sockets"), *target.drive(first=outsider))
    assert maps_of(run) == {"connects": 7, "established": 7, "datagrams": 20}


@pytest.mark.slow
def test_a_cgroup_can_be_named(cgroup):
    script = f"{CALLER} send 5 && {joining(cgroup)} && {CALLER} send 20"
    for name in (cgroup, cgroup.name):
        run = isolated(*STAT, *fixture("sockets"), "--cgroup", name, "--", "sh", "-c", script)
        assert maps_of(run)["datagrams"] == 20
    run = isolated(*STAT, *fixture("sockets"), "--cgroup", cgroup / "absent", "--", "true",
                   status=TOOL_FAILED)
    assert "has the cgroup" in run.stderr


@pytest.mark.slow
def test_bench_finds_the_workloads_of_network_programs(cgroup):
    def fired(name):
        run = isolated("perf", "nee", "bench", *SHORT, *fixture(name), first=joining(cgroup))
        ours = {"on_connect", "on_operation", "on_send", "count_in", "count_out", "count_plain"}
        found = {row["workload"]: set(row["programs"]) & ours for row in json_lines(run.stdout)}
        return {workload: programs for workload, programs in found.items() if programs}

    assert fired("sockets") == {"connect": {"on_connect", "on_operation"}, "send": {"on_send"}}
    every_tc = {"count_in", "count_out", "count_plain"}
    assert fired("traffic") == {"connect": every_tc, "send": every_tc}


def bench_pinned(**options):
    return isolated("perf", "nee", "bench", "xdp", *SHORT, *fixture("pinned"), **options)


def pin(name, kind, value_size=4):
    return (f"bpftool map create /sys/fs/bpf/{name} type {kind} key 4 value {value_size} "
            "entries 1 name other")


@pytest.mark.slow
def test_a_pinned_map_is_used_but_pinned_tail_calls_are_left_alone():
    run = bench_pinned(
        first=f"{pin('verdict', 'array')} && {pin('steps', 'prog_array')} && "
        "bpftool map update pinned /sys/fs/bpf/verdict key 0 0 0 0 value 1 0 0 0",
        then="bpftool map dump pinned /sys/fs/bpf/steps")
    row, steps = run.stdout.split("\n", 1)
    assert json.loads(row)["verdict"] == "XDP_DROP" and steps == "Found 0 elements\n"


def test_a_pinned_map_is_printed_under_its_declared_name():
    run = isolated(*STAT, *fixture("pinned"), "--interface", "lo", "--", "true",
                   first=f"{pin('verdict', 'array')} && "
                   "bpftool map update pinned /sys/fs/bpf/verdict key 0 0 0 0 value 2 0 0 0")
    assert maps_of(run) == {"verdict": [(0, 2)]}


@pytest.mark.slow
def test_nothing_is_pinned_that_was_not():
    row, *pins = bench_pinned(then="ls /sys/fs/bpf").stdout.splitlines()
    assert json.loads(row)["verdict"] == "XDP_PASS" and not {"verdict", "steps"} & set(pins)


@pytest.mark.slow
def test_a_pinned_map_of_another_shape_is_refused():
    run = bench_pinned(first=pin("verdict", "array", 8), status=TOOL_FAILED)
    assert "/sys/fs/bpf/verdict: its value size is 8, and the object declares 4" in run.stderr
