# SPDX-License-Identifier: GPL-2.0
"""A target's perf map, jitdump and GDB list may be damaged, or not be what they seem."""

import fcntl
import os
import signal
import struct
from pathlib import Path

import pytest

from harness import refusal
from runtimes import JIT, listed


def record(kind, body, size=None):
    return struct.pack("<IIQ", kind, 16 + len(body) if size is None else size, 0) + body


def load(address, size, rest):
    return record(0, struct.pack("<5Q", 0, address, address, size, 0) + rest)


@pytest.fixture
def dumping(workload):
    """A runtime whose jitdump holds one good record, of 98 bytes."""
    jit = workload(JIT, "jitdump", "load 0 f", "wait")
    jit.dump = Path(f"jit-{jit.pid}.dump")
    return jit


@pytest.mark.host
@pytest.mark.parametrize("damage, cause, goes_on", [
    (record(0, b"short"), "too short for its fields", True),
    (load(4096, 1, b"no end"), "its name has no end", True),
    (load(4096, 99, b"g\0code"), "too short for its 99 bytes of code", True),
    (load(2**64 - 1, 4, b"g\0code"), "past the end of memory", True),
    (record(1, struct.pack("<6Q", 0, 0, 0x123, 4096, 8, 0)), "moves code from 0x123", True),
    (record(0, b"", size=0), "its size, 0, is impossible", False),
    (record(0, b"", size=2**32 - 1), "its size, 4294967295, is impossible", False),
    (record(0, b"", size=9999), "the file ends inside it", False),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_broken_jitdump_record_is_placed_and_costs_no_earlier_one(dumping, damage, cause,
                                                                    goes_on):
    good = dumping.dump.read_bytes()
    with dumping.dump.open("ab") as dump:
        dump.write(damage + good[40:].replace(b"f\0\xeb", b"h\0\xeb"))
    run = listed(dumping.pid, "jitdump")
    assert list(run.names) == ["h" if goes_on else "f"]
    [line] = run.stderr.splitlines()
    assert f"{dumping.dump}: record 2 at offset {len(good):#x}: " in line and cause in line


@pytest.mark.host
@pytest.mark.parametrize("offset, word, cause", [
    (0, 0x464c457f, "no jitdump"), (0, 0x4454694a, "big-endian"), (4, 9, "version 9"),
    (8, 4, "its size, 4,"), (12, 183, "machine 183")])
def test_a_foreign_jitdump_is_refused(dumping, offset, word, cause):
    with dumping.dump.open("r+b") as dump:
        os.pwrite(dump.fileno(), struct.pack("<I", word), offset)
    run = listed(dumping.pid, "jitdump")
    assert not run.names and cause in run.stderr


@pytest.mark.parametrize("replace", [os.mkfifo, lambda path: path.symlink_to("other")],
                         ids=["fifo", "link"])
def test_only_the_jitdump_that_is_mapped_is_read(dumping, replace):
    Path("other").write_bytes(dumping.dump.read_bytes().replace(b"f\0\xeb", b"h\0\xeb"))
    dumping.dump.unlink()
    replace(dumping.dump)
    replace(Path(f"{dumping.dump} (deleted)"))
    assert list(listed(dumping.pid, "jitdump").names) == ["f"]


def test_another_users_jitdump_is_ignored(dumping):
    os.chown(dumping.dump, 1234, 1234)
    assert "another user" in refusal("stat", "-e", "elwfp:f", "-p", dumping.pid)


@pytest.mark.host
@pytest.mark.parametrize("order, cause", [
    ("tangle", "the list loops"), ("garbage 100", "not an ELF file"),
    (f"garbage {200 << 20}", "cannot be read"), (f"garbage {1 << 60}", "limit of 256 MiB")])
def test_a_damaged_gdb_list_is_placed_and_costs_no_other_entry(workload, order, cause):
    run = listed(workload(JIT, "gdb-jit", "load 0 f", "load 1 g", order, "wait").pid, "gdb-jit")
    assert list(run.names) == ["f", "g"]
    [line] = run.stderr.splitlines()
    assert "at entry 0x" in line and cause in line


@pytest.fixture
def mapping(workload):
    """A runtime with a good perf map, which is removed afterwards."""
    jit = workload(JIT, "perf-map", "load 0 f", "wait")
    jit.map = Path(f"/tmp/perf-{jit.pid}.map")
    yield jit
    jit.map.unlink()


def test_a_perf_map_that_is_a_hard_link_is_ignored(mapping):
    os.link(mapping.map, "other")
    assert "hard link" in refusal("stat", "-e", "elwfp:f", "-p", mapping.pid)


def test_a_huge_perf_map_is_refused_unread(mapping):
    os.truncate(mapping.map, 1 << 40)
    assert "larger than 4 GiB" in refusal("stat", "-e", "elwfp:f", "-p", mapping.pid)


def test_a_lease_on_the_perf_map_is_not_waited_for(mapping):
    text = mapping.map.read_text()
    mapping.map.unlink()
    handler = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with mapping.map.open("w") as leased:
        print(text, file=leased, flush=True)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        line = refusal("stat", "-e", "elwfp:f", "-p", mapping.pid)
    signal.signal(signal.SIGIO, handler)
    assert "temporarily unavailable" in line
