# SPDX-License-Identifier: GPL-2.0
"""Runs perf nee stat --latency, and checks its figures."""

import math
from pathlib import Path

from harness import BUILD, json_lines, perf

FIXTURES = BUILD / "selftests/latency"
TIMED = FIXTURES / "timed"
PRECISION = 0.004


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


def percentile(values, percent):
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def own_calls(output, name):
    return [words[1:] for words in map(str.split, output.splitlines()) if words[0] == name]


def assert_agrees(row, calls):
    timed = [[int(time) for time in call] for call in calls if call != ["abandoned"]]
    # The program's own times include the hits of the calls that it nests, and the tool's do not.
    # Of the 31 calls of a recursion, the outermost can have all that was taken off.
    slack = 31 * row["probe_cost_ns"]
    inside, outside = zip(*((max(0, least - slack), most) for least, most in timed))
    abandoned = {"abandoned": len(calls) - len(timed)} if len(calls) > len(timed) else {}
    assert tally(row) == {"timed": len(timed), **abandoned}, row
    for percent in 50, 90, 99:
        assert (percentile(inside, percent) * (1 - PRECISION) <= row[f"p{percent}_ns"]
                <= percentile(outside, percent) * (1 + PRECISION)), row
    assert max(inside) <= row["max_ns"] <= max(outside), row
    assert sum(inside) // len(timed) <= row["mean_ns"] <= sum(outside) / len(timed), row

    so_far = 0
    for bucket in row["histogram"]:
        so_far += bucket["count"]
        assert (sum(time <= bucket["max_ns"] for time in outside) <= so_far
                <= sum(time <= bucket["max_ns"] for time in inside)), row
    assert so_far == len(timed)
