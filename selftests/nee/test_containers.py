# SPDX-License-Identifier: GPL-2.0
"""A target with its own pids, mounts and /tmp, whose program is another file outside."""

import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import PUPPET, Puppet, Workload, count, json_lines, own_count, perf
from recordings import DWARF, record, samples
from traces import column, trace
from usdt import GUARDED, SERVER, listed

slow = pytest.mark.slow
HOT = ("-e", "elwfp:hot")
MADE = ("-e", "elwfp:made")
# The container's /tmp hides the test's folder, so the program gets a path that is in both.
PATH = "/usr/bin/true"
ENTER = ('exec 3<"$0" && mount -t tmpfs none /tmp && cat <&3 >/tmp/app && chmod +x /tmp/app && '
         f'mount --bind /tmp/app {PATH} && exec {PATH} "$@"')

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")


def contained(program, *arguments):
    return ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", ENTER, program, *arguments]


def in_guest(*names, quick=False):
    return pytest.mark.parametrize(
        "backend", [pytest.param(name, marks=[] if quick else slow) for name in names],
        indirect=True)


@pytest.fixture
def container(spawn):
    """Starts a program as pid 1 of a container. Its .pid is the one that we know it by."""
    def start(program, kind=Workload):
        target = kind(spawn(*contained(program)))
        assert target.ready[1] == "1"
        target.pid = next(int(status.parent.name) for status in Path("/proc").glob("[0-9]*/status")
                          if is_child(status, target.process.pid))
        return target

    return start


def is_child(status, parent):
    try:
        return f"\nPPid:\t{parent}\n" in status.read_text()
    except OSError:
        return False


@pytest.fixture
def jit(container):
    """The puppet, with one function in its perf map. Our maps for both its pids say otherwise."""
    target = container(PUPPET, Puppet)
    target.ask("publish 0 made")
    decoys = [Path(f"/tmp/perf-{pid}.map") for pid in (1, target.pid)]
    for decoy in decoys:
        decoy.write_text(f"{target.slot(0):x} 8 decoy\n{target.slot(1):x} 8 made\n")
    yield target
    for decoy in decoys:
        decoy.unlink()


def leaves():
    """How many samples each function has, with and without main() in their stacks."""
    return Counter((stack[0], "main" in stack) for _, stack in samples())


def test_list_reads_the_containers_program_and_perf_map(jit):
    output = perf("nee", "list", "--json", "-p", jit.pid).stdout
    addresses = {row["name"]: row["address"] for row in json_lines(output) if "name" in row}
    assert (addresses["hot"], addresses["made"]) == (hex(jit.hot), hex(jit.slot(0)))
    assert "decoy" not in addresses


@in_guest("lwfp", "uprobe")
def test_usdt(backend, container):
    target = container(SERVER)
    assert len(listed("-p", target.pid, "test:guarded")) == 1
    run = count(*backend, *GUARDED, *target.drive("7"))
    assert run.counts == [own_count(run.stdout)] == [7]


@in_guest("lwfp", "uprobe", "breakpoint")
def test_stat_launches_one(backend):
    run = count(*backend, *HOT, "--", *contained(PUPPET, "call hot 3", "fork hot 5", "threads 2"))
    assert run.counts == [own_count(run.stdout)] == [16]


@in_guest("lwfp", "breakpoint")
def test_stat_waits_for_a_launched_ones_perf_map(backend):
    run = count(*backend, *MADE, "--", *contained(PUPPET, "compile made 9"))
    assert run.counts == [own_count(run.stdout)] == [9]


@in_guest("lwfp", "breakpoint")
def test_stat_attaches_to_one(backend, jit):
    run = count(*backend, *HOT, *MADE, *jit.drive("call hot 3; call 0 5; call 1 7"))
    assert run.counts == [3, 5]


@in_guest("lwfp", "uprobe", "breakpoint")
def test_trace_gives_our_pids(backend, jit):
    run = trace(*backend, *HOT, "--fetch", "i=%di:s64", *jit.drive("call hot 3"))
    assert column(run, "i") == [0, 1, 2]
    assert {(hit["pid"], hit["tid"]) for hit in run.hits} == {(jit.pid, jit.pid)}


@in_guest("lwfp", "breakpoint", quick=True)
def test_a_recording_names_the_containers_code_after_it_has_gone(backend, jit):
    record(*backend, "-e", "elwfp:obey*", *MADE, *DWARF, *jit.drive("call 0 5"))
    jit.finish()
    assert leaves() == {("obey", True): 1, ("made", True): 5}


@in_guest("lwfp", "uprobe")
def test_one_path_is_two_files_in_one_recording(backend):
    script = f'"$@" </dev/null; unshare --mount sh -c \'{ENTER}\' {SERVER} </dev/null'
    record(*backend, "-e", "elwfp:main@true", *DWARF, "--", "sh", "-c", script, "sh",
           *contained(PUPPET, "call hot 1"))
    assert leaves() == {("main", True): 2}


@in_guest("lwfp", "uprobe")
def test_time_is_named_while_the_container_lives_and_after(backend, jit):
    perf("nee", "record", *backend, "-e", "cpu-clock:u", "-F", 500, *jit.drive("call hot 2000000"))
    while_alive = leaves()
    jit.finish()
    shutil.rmtree(".debug")
    assert leaves() == while_alive
    assert any(name in ("hot", "hot_alias") for name, _ in while_alive)
