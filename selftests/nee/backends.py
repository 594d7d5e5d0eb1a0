# SPDX-License-Identifier: GPL-2.0
"""Runs a test on each back end, in the guest and on the host."""

import os
from pathlib import Path

import pytest

from harness import BUILD

HAZARDS = BUILD / "selftests/backends/hazards"
PMUS = Path("/sys/bus/event_source/devices")
JUMPED = BUILD / "selftests/backends/jumped"
NEEDS = {"jump": [], "lwfp": ["lwfp"], "uprobe": ["uprobes", "bpf"],
         "breakpoint": ["breakpoints", "bpf"]}
PMU_OF = {"lwfp": "lwfp", "uprobes": "uprobe", "breakpoints": "breakpoint"}


def paranoia():
    return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())


def need(*names):
    """Asks the kernel, and never perf nee doctor: a fault in the tool must not skip its tests."""
    for name in names:
        if name in PMU_OF and not (PMUS / PMU_OF[name]).exists():
            pytest.skip(f"this kernel has no {PMU_OF[name]} PMU")
        if os.geteuid() and (name in ("uprobes", "bpf") or paranoia() > 2):
            pytest.skip(f"{name} needs root")


def need_stock_kernel(*names):
    if (PMUS / "lwfp").exists():
        pytest.skip("this kernel has LWFP")
    need(*names)


def option(name):
    need(*NEEDS[name])
    return ["--backend", name]


def on(*names):
    """Sets `backend` to the options that force each one."""
    guest = [pytest.param(name, id=name) for name in names]
    host = [pytest.param(name, id=f"{name}-host", marks=pytest.mark.host)
            for name in names if name != "lwfp"]
    return pytest.mark.parametrize("backend", guest + host, indirect=True)


def warnings(run):
    return [line for line in run.stderr.splitlines() if "warning:" in line]
