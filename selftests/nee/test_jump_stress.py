# SPDX-License-Identifier: GPL-2.0
"""Attaches to a busy process over and over, and kills the tool and its helpers at any instant.

`make stress` sets JUMP_CYCLES to 10,000 and JUMP_HITS to a billion.
"""

import contextlib
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from backends import JUMPED
from harness import TIMEOUT, count, own_count

pytestmark = pytest.mark.host
CYCLES = int(os.environ.get("JUMP_CYCLES", 30))
HITS = int(os.environ.get("JUMP_HITS", 10_000_000))
SEED = int(os.environ.get("LWFP_SEED", 1))
EVENTS = ["-e", "elwfp:metered@jumped", "-e", "elwfp:hammered_*@jumped"]
SPANNING = ["--backend", "jump"]
MODES = [[], ["--latency"], ["--by", "symbol"], ["--filter", "di != 1"]]
# The timer's handler calls probed functions, now and then within a call of metered().
INTERRUPTED = ("metered@jumped (inexact: its times are rough, as probes on its callees took much "
               "of them)")


def kill_family(pid, with_children):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
        for task in Path(f"/proc/{pid}/task").iterdir() if with_children else []:
            for child in (task / "children").read_text().split():
                os.kill(int(child), signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)


def test_two_threads_on_one_site_are_counted_exactly(workload):
    run = count(*EVENTS[:2], *workload(JUMPED).drive(f"pair {HITS // 2}"))
    assert (run.counts, run.inexact) == ([HITS], [False])


def test_attaching_detaching_and_dying_under_load(workload):
    chance = random.Random(SEED)
    target = workload("nice", JUMPED)
    target.ask("hammer 2")
    lifetime = 0.05
    for cycle in range(CYCLES):
        arguments = [*EVENTS, *chance.choice(MODES), *chance.choice([[], SPANNING])]
        if cycle % 3 == 2:
            tool = subprocess.Popen(
                ["perf", "nee", "stat", *arguments, "-p", str(target.pid), "--", "true"],
                stderr=subprocess.DEVNULL)
            time.sleep(chance.uniform(0, lifetime))
            kill_family(tool.pid, with_children=chance.random() < 0.5)
            tool.wait()
            assert own_count(target.ask("call 3")) == 3
            # A janitor that was spared is a tracer for a moment.
            deadline = time.monotonic() + 0.1
            while target.ask("state") != "pristine, 0 mappings\n" and time.monotonic() < deadline:
                time.sleep(0.002)
            continue
        times = chance.randrange(1, 1000)
        start = time.monotonic()
        run = count(*arguments, *target.drive(f"call {times}; fork {times}"))
        lifetime = time.monotonic() - start
        assert run.counts[0] == 2 * times, (cycle, run.stderr)
        assert not run.inexact[0] or INTERRUPTED in run.stderr, (cycle, run.stderr)

    deadline = time.monotonic() + TIMEOUT
    while target.ask("state") != "pristine, 0 mappings\n":
        assert time.monotonic() < deadline
        count(*EVENTS, "-p", target.pid, "--", "true", status=None)
    assert len(os.listdir(f"/proc/{target.pid}/fd")) == 4
    target.finish()
