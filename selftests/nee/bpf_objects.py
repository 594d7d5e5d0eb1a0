# SPDX-License-Identifier: GPL-2.0
"""The BPF objects that the tests load, and how to read what perf nee prints of them."""

import ctypes
import struct
from pathlib import Path

from harness import BUILD, json_lines, perf

EXAMPLES = BUILD / "examples/bpf"
FIXTURES = BUILD / "selftests/bpf"
CALLER = FIXTURES / "caller"
SYS_BPF = 321
NEXT_ID = {"program": 11, "map": 12, "link": 31}


def example(name):
    return "--bpf", EXAMPLES / f"{name}.bpf.o"


def fixture(name):
    return "--bpf", FIXTURES / f"{name}.bpf.o"


def maps_in(lines):
    """A variable's value, or a map's list of (key, value), by name."""
    maps = {}
    for line in lines:
        if "map" in line and line["key"] is None:
            maps[line["map"]] = line["value"]
        elif "map" in line:
            maps.setdefault(line["map"], []).append((line["key"], line["value"]))
    return maps


def stat(*arguments, **options):
    """Runs perf nee stat. The result also has .rows, each with a "count", and .maps."""
    result = perf("nee", "stat", "--json", "-o", "stat.json", *arguments, **options)
    lines = json_lines(Path("stat.json").read_text())
    result.rows = [{**line, "count": float(line["counter-value"])}
                   for line in lines if "event" in line and "<" not in line["counter-value"]]
    result.counts = [row["count"] for row in result.rows]
    result.maps = maps_in(lines)
    return result


def in_kernel():
    """Every BPF program, map and link that the kernel holds."""
    libc = ctypes.CDLL(None)
    found = set()
    for kind, command in NEXT_ID.items():
        request = ctypes.create_string_buffer(12)
        while not libc.syscall(SYS_BPF, command, request, len(request)):
            request[:4] = request[4:8]
            found.add((kind, *struct.unpack("I", request[:4])))
    return found
