# SPDX-License-Identifier: GPL-2.0
"""In node, a count is the program's own, or is marked with the cause."""

import os
import re
from pathlib import Path

import pytest

from harness import BUILD, TOOL_FAILED
from runtimes import SOURCES, V8_LOG, calls, count_calls, installed, take_perf_map, versions

MAP = ["--perf-basic-prof", *V8_LOG]
AS_GIVEN = ["--no-runtime-flags", "--"]
WARM = SOURCES / "warm.js"
REUSE = ["--expose-gc", "--always-sparkplug", "--perf-basic-prof-only-functions", *V8_LOG,
         SOURCES / "reuse.js"]


@pytest.fixture(params=versions("20", "18", "22", "24"))
def node(request):
    return installed("node", request.param)


def advised_flags(run):
    return re.search(r"restart node with (.*)", run.stderr)[1].split()


# One function a run, as a stock kernel has four debug registers for all its tiers.
@pytest.mark.host
@pytest.mark.parametrize("name", ["small", "looping"])
def test_javascript_is_marked_until_it_has_the_flags_that_are_advised(node, name):
    command = [*MAP, "--no-concurrent-recompilation", WARM]
    default = count_calls([name], *AS_GIVEN, node, "--sparkplug",
                          "--no-baseline-batch-compilation", *command)
    assert "V8 may interpret calls; V8 may inline it" in default.why[name]
    advised = count_calls([name], *AS_GIVEN, node, *advised_flags(default), *command)
    assert (advised.counts[name], advised.why) == (calls(advised.stdout)[name], {})


@pytest.mark.host
@pytest.mark.slow
def test_a_script_from_the_code_cache_is_marked():
    command = ["--", installed("node", "24"), WARM]
    first, second = (count_calls(["small"], *command, env=os.environ | {"NODE_COMPILE_CACHE": "c"})
                     for _ in range(2))
    assert not first.why and "cache" in second.why["small"]


@pytest.mark.host
def test_webassembly_is_marked_until_it_has_the_flags_that_are_advised(node):
    command = [*MAP, BUILD / "examples/node/collatz.js", 3000]
    default = count_calls(["collatz"], *AS_GIVEN, node, *command)
    assert "before it lists it" in default.why["collatz"]
    advised = count_calls(["collatz"], *AS_GIVEN, node, *advised_flags(default), *command)
    assert (advised.counts, advised.why) == ({"collatz": 3000}, {})


@pytest.mark.host
def test_a_function_from_nodes_jitdump_is_marked(workload):
    waiting = workload("node", "--perf-prof", *V8_LOG, *REUSE[:2], REUSE[-1])
    run = count_calls(["survivor"], *waiting.drive())
    assert "buffers its jitdump" in run.why["survivor"]


@pytest.mark.host
def test_functions_whose_memory_holds_other_code_are_not_armed(node, workload):
    waiting = workload(node, *REUSE)
    listed = Path(f"/tmp/perf-{waiting.pid}.map").read_text()
    reused = []
    with open(f"/proc/{waiting.pid}/mem", "rb") as memory:
        for address, name in re.findall(r"^(\w+) \w+ \w+:\^(dead\d+) ", listed, re.MULTILINE):
            try:
                start = os.pread(memory.fileno(), 16, int(address, 16))
            except OSError:
                continue
            # Sparkplug's code starts by loading its bytecode into r12.
            if any(start[:8]) and b"\x49\xbc" not in start:
                reused.append(name)
    assert len(reused) > 10
    run = count_calls(["survivor", *reused], "--wait", *waiting.drive(), status=TOOL_FAILED)
    assert run.counts == {"survivor": 120} == calls(run.stdout)
    take_perf_map(waiting.pid)


@pytest.mark.slow
def test_node_survives_a_probe_of_all_that_its_map_lists(workload):
    waiting = workload("node", *REUSE)
    run = count_calls(["dead*@perf-map", "survivor"], "--wait", *waiting.drive(), status=None)
    assert run.counts["survivor"] == calls(run.stdout)["survivor"] == 120
    assert not run.counts.get("dead*@perf-map")
    waiting.finish()
