# SPDX-License-Identifier: GPL-2.0
"""Runs perf nee stat --latency."""

from pathlib import Path

from harness import BUILD, json_lines, perf

FIXTURES = BUILD / "selftests/latency"
TIMED = FIXTURES / "timed"


def latency(*arguments, **options):
    """The result also has .rows: each event's JSON object, by the name that was probed."""
    result = perf("nee", "stat", "--latency", "--json", "-o", "latency.json", *arguments, **options)
    lines = [line for line in Path("latency.json").read_text().splitlines() if line[:1] == "{"]
    result.rows = {row["event"].removeprefix("elwfp:"): row for row in json_lines("\n".join(lines))}
    return result


def tally(row):
    """The calls that were timed, and those of the other kinds if there are any."""
    kinds = ("abandoned", "unfinished", "unmatched", "lost_hits")
    return {"timed": int(float(row["counter-value"])), **{k: row[k] for k in kinds if row[k]}}


def events(names, suffix=""):
    return ["-e", ",".join(f"elwfp:{name}{suffix}" for name in names)]
