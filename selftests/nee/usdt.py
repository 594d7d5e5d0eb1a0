# SPDX-License-Identifier: GPL-2.0
"""The programs that have USDT probes, and how to read what perf says of them."""

from pathlib import Path

from harness import BUILD, json_lines, perf

FIXTURES = BUILD / "selftests/usdt"
SHAPES = FIXTURES / "shapes-gcc"
SERVER = FIXTURES / "server-pie"
LIBRARY = FIXTURES / "libguarded.so"
GUARDED = ("-e", "usdt:test:guarded")
PYTHON = Path("/usr/bin/python3.11")
POSTGRES = Path("/usr/lib/postgresql/15/bin")
JAVA = Path("/usr/lib/jvm/java-17-openjdk-amd64")


def listed(*arguments):
    """The sites that perf nee usdt lists."""
    return json_lines(perf("nee", "usdt", "--json", *arguments).stdout)


def trace(*arguments, **options):
    """Runs perf nee trace. The result also has .hits, and .values with each one's arguments."""
    result = perf("nee", "trace", "--json", "-o", "hits.json", *arguments, **options)
    result.hits = json_lines(Path("hits.json").read_text())
    result.values = [list(hit["args"].values()) for hit in result.hits]
    return result
