# SPDX-License-Identifier: GPL-2.0
"""What perf nee trace loses, and how much memory it holds, as hits come faster and for longer."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

TARGET = "build/bench/trace/target"
STEADY_RATE = 10_000
# Several times what the rings can hold.
STEADY_CALLS = 300_000
FLOOD_CALLS = 10_000_000
MOST_GROWTH = 1.10


@dataclass
class Run:
    calls: int
    seconds: float
    printed: int
    lost: int
    # The tool's peak resident KiB: after a tenth of the calls, and at the end.
    early_peak: int
    peak: int

    def __str__(self) -> str:
        return (f"  {self.calls:10,} {self.calls / self.seconds:10,.0f} {self.printed:10,} "
                f"{self.lost:10,} {self.early_peak:10,} {self.peak:10,}")


def peak_of(pid: int) -> int:
    """Zero once the process has exited."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def trace(calls: int, rate: int = 0) -> Run:
    # On one CPU: a move to another would bring that one's ring into use, at any moment.
    tool = subprocess.Popen(
        ["perf", "nee", "trace", "-e", "elwfp:on_nop@target", "--fetch", "a=%di:s64 b=%si:s64",
         "--", "taskset", "--cpu-list", "0", TARGET, str(calls), str(rate)],
        stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert tool.stdout and tool.stderr
    printed = early_peak = peak = 0
    while block := tool.stdout.read(1 << 20):
        printed += block.count(b"\n")
        peak = max(peak, peak_of(tool.pid))
        if not early_peak and int(re.findall(rb" a=(\d+) ", block[-200:])[0]) >= calls // 10:
            early_peak = peak

    messages = tool.stderr.read().decode()
    took = re.search(r"target: (\d+) ns", messages)
    if tool.wait() or not took:
        sys.exit(messages)
    lost = re.search(r"(\d+) of \d+ hits were lost", messages)
    run = Run(calls, int(took[1]) / 1e9, printed, int(lost[1]) if lost else 0, early_peak, peak)
    print(run, flush=True)
    return run


def main() -> int:
    print("Lines into a pipe (emulated), and peak resident KiB after a tenth and at the end")
    print(" ", *(f"{title:>10}" for title in
                 ("hits", "a second", "printed", "lost", "early KiB", "last KiB")), flush=True)
    steady, flood = trace(STEADY_CALLS, STEADY_RATE), trace(FLOOD_CALLS)
    targets = {
        f"nothing is lost at {STEADY_RATE:,} hits a second":
            steady.printed == steady.calls and steady.calls / steady.seconds > 0.99 * STEADY_RATE,
        "above that, each hit is printed or counted as lost":
            flood.printed + flood.lost == flood.calls,
        f"memory grows at most {MOST_GROWTH:.2f} times from one to ten million hits":
            flood.peak <= MOST_GROWTH * flood.early_peak,
    }
    for text, met in targets.items():
        print(f"  {'met' if met else 'MISSED':8}{text}")
    return not all(targets.values())


if __name__ == "__main__":
    sys.exit(main())
