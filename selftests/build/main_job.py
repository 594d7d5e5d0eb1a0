# SPDX-License-Identifier: GPL-2.0
"""The main job on the running kernel, for whichever command stands for `perf nee`."""
import os
import subprocess
from pathlib import Path

import pytest

CALLS = 200


def run(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def check_main_job(nee, examples, **options):
    """Counts, stacks and a flame graph, of an image in anonymous memory."""
    if os.geteuid() and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("breakpoints needs root")
    image, folder = examples / "image.so", options["cwd"]
    target = ["-e", "elwfp:checksum", "--image", image, "--",
              examples / "loader", "--calls", CALLS, image]
    own = run(*nee, "stat", "-x,", "-o", "counts", *target, **options).split()[-2]
    assert (folder / "counts").read_text().splitlines()[-1].startswith(f"{own},")
    run(*nee, "record", "--call-graph", "dwarf", "--flamegraph", "graph.html", *target, **options)
    stacks = run(*nee, "script", "-F", "ip,sym", **options).strip().split("\n\n")
    assert len(stacks) == int(own)
    assert all(stack.split()[1] == "checksum" and " main\n" in stack for stack in stacks)
    assert "checksum" in run(*nee, "report", "--stdio", **options)
    assert '"checksum"' in (folder / "graph.html").read_text()
