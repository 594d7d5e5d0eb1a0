# SPDX-License-Identifier: GPL-2.0
"""The programs of selftests/runtimes, and what their tests share."""

import re
from pathlib import Path

from harness import BUILD, json_lines, perf

SOURCES = BUILD.parent / "selftests/runtimes"
BUILT = BUILD / "selftests/runtimes"
JIT = BUILT / "jit"


def calls(output):
    """A program's "NAME: N calls" lines."""
    return {name: int(n) for name, n in re.findall(r"^(\w+): (\d+) calls$", output, re.MULTILINE)}


def listed(pid, environment):
    """Runs perf nee list. The result also has .names, the addresses of each generated symbol."""
    result = perf("nee", "list", "--json", "-p", pid)
    result.names = {}
    for line in json_lines(result.stdout):
        if line["type"] == "name" and line["environment"] == environment:
            result.names.setdefault(line["symbol"], []).append(int(line["address"], 16))
    return result


def take_perf_map(pid):
    """Removes a process's map, and returns its lines as (start, end, name)."""
    path = Path(f"/tmp/perf-{pid}.map")
    lines = [line.split(maxsplit=2) for line in path.read_text().splitlines()]
    path.unlink()
    return [(int(at, 16), int(at, 16) + int(size, 16), name) for at, size, name in lines]
