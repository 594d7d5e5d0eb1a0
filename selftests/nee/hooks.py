# SPDX-License-Identifier: GPL-2.0
"""The BPF programs of selftests/hooks, and their loader."""

from contextlib import contextmanager
from pathlib import Path

from harness import BUILD

HOOKS = BUILD / "selftests/hooks"
HOLDER = HOOKS / "holder"
CALLS, DELAY, KINDS, PARTS, PORT, RARE = (
    HOOKS / f"{name}.bpf.o" for name in ("calls", "delay", "kinds", "parts", "port", "rare"))
DELAY_NS = 200_000
LONG_DELAY_NS = 3_000_000


@contextmanager
def sysctl(name, value):
    path = Path("/proc/sys", *name.split("."))
    before = path.read_text()
    path.write_text(value)
    try:
        yield
    finally:
        path.write_text(before)
