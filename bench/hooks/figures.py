# SPDX-License-Identifier: GPL-2.0
"""Holds perf nee bench to costs that are known, in a guest whose nanosecond is an instruction."""

import json
import subprocess
import sys
from typing import Any

OBJECTS = "build/bench/hooks"
STEPS = (100, 2000)
TOLERANCE = 0.05


def bench(*arguments: str) -> list[dict[str, Any]]:
    command = ["perf", "nee", "bench", "--json", "-n", "3000", "-r", "6", *arguments]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def added_by(workload: str, steps: int) -> float:
    return float(bench(workload, "--bpf", f"{OBJECTS}/{workload}-{steps}.bpf.o")[0]["added_ns"])


def report(what: str, measured: float, target: str, met: bool) -> bool:
    print(f"{what:<44}{measured:>10.2f}  {target:<16}{'met' if met else 'MISSED'}")
    return met


def main() -> int:
    print(f"{'perf nee bench, in emulated instructions':<44}{'measured':>10}  target")
    met = []
    for workload in ("getppid", "xdp"):
        empty = added_by(workload, 0)
        for steps in STEPS:
            found = added_by(workload, steps) - empty
            met.append(report(f"{workload}: {steps} more than an empty program", found,
                              f"{steps} +- {TOLERANCE:.0%}",
                              abs(found - steps) <= steps * TOLERANCE))
    for workload in ("openat", "getppid", "read", "xdp"):
        row = bench(workload)[0]
        met.append(report(f"{workload}: two baselines of {row['baseline']['p50_ns']}",
                          row["added_ns"], "within noise", row["within_noise"]))

    print("\nWhat a counting program adds")
    for row in bench("--hooks"):
        print(f"{row['hook'] + ' on ' + row['workload']:<44}{row['typical_ns']:>10.2f}"
              f"  typical; the mean is {row['added_ns']:.2f}")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
