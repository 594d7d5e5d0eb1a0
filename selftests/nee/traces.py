# SPDX-License-Identifier: GPL-2.0
"""How to run perf nee trace."""

from pathlib import Path

from harness import BUILD, json_lines, perf

CALLER = BUILD / "selftests/trace/caller"
CALLER_DWARF = BUILD / "selftests/trace/caller-dwarf"
STEP = ("-e", "elwfp:step", "--fetch", "i=%di:s64")


def trace(*arguments, **options):
    """Runs perf nee trace. The result also has .hits, and their .values by name."""
    result = perf("nee", "trace", "--json", "-o", "trace.json", *arguments, **options)
    result.hits = json_lines(Path("trace.json").read_text())
    result.values = [hit["args"] for hit in result.hits]
    return result


def column(result, name):
    return [values[name] for values in result.values]
