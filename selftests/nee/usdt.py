# SPDX-License-Identifier: GPL-2.0
"""The programs that have USDT probes, and how to read what perf says of them."""

from pathlib import Path

import traces
from harness import BUILD, json_lines, perf

FIXTURES = BUILD / "selftests/usdt"
SHAPES = FIXTURES / "shapes-gcc"
SERVER = FIXTURES / "server-pie"
LIBRARY = FIXTURES / "libguarded.so"
GUARDED = ("-e", "usdt:test:guarded")
PYTHON = Path("/usr/bin/python3").resolve()
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path("/usr/bin"))
JAVA = Path("/usr/lib/jvm/default-java").resolve()


def listed(*arguments):
    """The sites that perf nee usdt lists."""
    return json_lines(perf("nee", "usdt", "--json", *arguments).stdout)


def trace(*arguments, **options):
    """As traces.trace(), but each hit's .values are a list, since only their places name them."""
    result = traces.trace(*arguments, **options)
    result.values = [list(values.values()) for values in result.values]
    return result
