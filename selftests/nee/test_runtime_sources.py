# SPDX-License-Identifier: GPL-2.0
"""Each way to publish generated code, by a small runtime that does as it is told."""

import re
from itertools import groupby
from pathlib import Path

import pytest

from harness import count
from recordings import profile, record, spinning, stock
from runtimes import JIT, listed
from targets import on_both

SOURCES = ["perf-map", "jitdump", "gdb-jit"]
HELD = ["perf-map", "gdb-jit"]


@pytest.mark.parametrize("source", HELD)
def test_a_held_runtime_is_counted_from_its_first_call(source):
    run = count("-e", "elwfp:f,elwfp:g", "--", JIT, source, "load 0 f", "call 0 1", "load 1 f",
                "call 1 20", "load 0 g", "call 0 300", "call 1 4000", "load 1 other",
                "assert-clean 1", "call 1 5")
    assert (run.counts, run.stderr) == ([4021, 300], "")


@pytest.mark.parametrize("source", HELD)
def test_a_runtime_is_held_after_attaching_too(workload, source):
    jit = workload(JIT, source, "load 0 f", "wait", "call 0 1", "load 1 g", "call 1 20")
    run = count("-e", "elwfp:f,elwfp:g", "--wait", *jit.drive())
    assert (run.counts, run.stderr) == ([1, 20], "")


def test_a_live_maps_last_line_needs_no_newline(puppet):
    line = f"{puppet.slot(0):x} 8 late"
    first = f"printf '{line}' >{puppet.perf_map}; "
    run = count("-e", "elwfp:late", "--wait", *puppet.drive("until-armed 0; call 0 7", first))
    assert run.counts == [7]


def test_unregistered_code_is_retired_at_once():
    run = count("-e", "elwfp:f", "--", JIT, "gdb-jit", "load 0 f", "load 1 f", "call 0 3",
                "unload 0", "assert-clean 0", "call 0 100", "call 1 20")
    assert (run.counts, run.stderr) == ([23], "")


@pytest.mark.parametrize("source", ["unseen-map", "jitdump"])
def test_a_runtime_that_cannot_be_held_is_armed_late_and_the_gap_reported(source):
    run = count("-e", "elwfp:f", "--", JIT, source, "load 1 other", "load 0 f", "until-armed 0",
                "call 0 40")
    assert run.counts == [40]
    assert re.fullmatch(r".*inexact: 1 site was found up to \d+ ms after the code .*\n", run.stderr)


def test_moved_code_keeps_its_name_and_the_danger_is_told(workload):
    jit = workload(JIT, "jitdump", "load 0 f", "move 0 5", "wait", "call 5 30")
    run = count("-e", "elwfp:f", *jit.drive())
    assert run.counts == [30] and "turn its compaction off" in run.stderr


@pytest.mark.parametrize("source", SOURCES)
def test_a_sample_is_named_by_the_code_of_its_time(source):
    names = ["first", "second", "third"]
    record("-e", "cpu-clock:u", "-F", 2000, "--", JIT, source,
           *(order for name in names for order in (f"load 0 {name}", "spin 0 60")))
    found = re.findall(r" (first|second|third)\+0x(\w+)", stock("script", "-F", "ip,sym,symoff"))
    assert [name for name, _ in groupby(name for name, _ in found)] == names
    # The runtime puts each version's loop at an offset of its own.
    assert all(names[int(offset, 16) // 8] == name for name, offset in found if offset != "0")


@on_both
def test_a_map_is_read_to_its_end_though_it_has_been_deleted(workload, place):
    jit = workload(JIT, "unseen-map", "load 0 first", "wait", "delete-map", "load 1 last",
                   "spin 1 100")
    profile(*jit.drive())
    assert spinning("last")


@on_both
def test_a_childs_map_is_read_from_its_first_line(workload, place):
    jit = workload(JIT, "unseen-map", "wait", "fork", "load 0 early", "spin 0 200", "delete-map")
    profile(*jit.drive())
    assert spinning("early")


@pytest.mark.parametrize("source", ["perf-map", "jitdump"])
@pytest.mark.parametrize("launched", [True, False])
def test_a_container_has_its_own_pid_and_tmp(workload, source, launched):
    decoy = Path("/tmp/perf-1.map")
    decoy.write_text("1000 8 f\n")
    Path("jit").write_bytes(JIT.read_bytes())
    Path("jit").chmod(0o755)
    # The checkout may be under the /tmp that is about to be covered.
    script = 'exec 3<jit; mount -t tmpfs none /tmp && cd /tmp && exec /proc/self/fd/3 "$@"'
    container = ["unshare", "--pid", "--mount", "--kill-child", "sh", "-c", script, "sh", source,
                 "load 0 f"]
    if launched:
        target = ["--", *container, "until-armed 0", "call 0 60"]
    else:
        jit = workload(*container, "wait", "call 0 60")
        assert jit.ready == ["READY", "1"]
        jit.pid = next(int(stat.parent.name) for stat in Path("/proc").glob("[0-9]*/stat")
                       if stat.read_text().rpartition(")")[2].split()[1] == str(jit.pid))
        assert list(listed(jit.pid, source).names) == ["f"]
        target = jit.drive()
    assert count("-e", "elwfp:f", *target).counts == [60]
    decoy.unlink()
