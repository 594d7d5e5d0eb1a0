# SPDX-License-Identifier: GPL-2.0
"""Rank the values of each argument in a recording, by hits or by another argument.

    perf nee record -e elwfp:write@libc --fetch 'fd=%di:s32,bytes=%dx:u64' -- CMD
    perf script -s nee-args.py -- --sum bytes
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from typing import Any

TOOL_FAILED = 125


class Probe:
    """The hits of one event, weighed and divided by each argument's value."""

    def __init__(self) -> None:
        self.hits = 0
        self.total = 0
        self.values: defaultdict[str, Counter[Any]] = defaultdict(Counter)

    def add(self, arguments: dict[str, Any], weight: int) -> None:
        self.hits += 1
        self.total += weight
        for name, value in arguments.items():
            self.values[name][value] += weight

    def print(self, event: str) -> None:
        total = f", {self.total} {plain(options.sum)}" if options.sum else ""
        print(f"{plain(event)}: {self.hits} hits{total}")
        for name, values in self.values.items():
            print(f"  {plain(name)}: {len(values)} distinct")
            for value, weight in values.most_common(options.top):
                share = 100 * weight / self.total if self.total else 0
                print(f"{weight:14} {share:5.1f}%  {json.dumps(value)}")


def plain(text: str) -> str:
    return text if text.isprintable() else json.dumps(text)


def process_event(event: dict[str, Any]) -> None:
    arguments = event.get("args")
    if not arguments:
        return
    weight = arguments.pop(options.sum, None) if options.sum else 1
    if isinstance(weight, (int, float)):
        probes[event["ev_name"]].add(arguments, round(weight))


def trace_end() -> None:
    if not probes:
        wanted = f"a number called {plain(options.sum)}" if options.sum else "arguments"
        print(f"nee-args: no sample has {wanted}; see perf nee record --fetch", file=sys.stderr)
        sys.exit(TOOL_FAILED)
    for event, probe in sorted(probes.items()):
        probe.print(event)


parser = argparse.ArgumentParser(prog="nee-args", description=__doc__,
                                 formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--top", type=int, default=10, metavar="N", help="values to show (10)")
parser.add_argument("--sum", metavar="NAME", help="weigh each hit by this argument")
options = parser.parse_args()
probes: defaultdict[str, Probe] = defaultdict(Probe)
