# SPDX-License-Identifier: GPL-2.0
"""The program of known call shapes that the tests of --by symbol and --graph run."""

from harness import BUILD

SOURCES = BUILD.parent / "selftests/graph"
NESTED = BUILD / "selftests/graph/nested"
DENY_PERF = BUILD / "selftests/graph/deny_perf"
APP = ("-e", "elwfp:app::*@nested")
MS = 1_000_000


def functions(*names):
    return ["-e", ",".join(f"elwfp:app::{name}@nested" for name in names)]
