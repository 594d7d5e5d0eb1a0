# SPDX-License-Identifier: GPL-2.0
"""The programs of selftests/targets, and counts together with their marks."""

import time
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT, json_lines, perf

TARGETS = BUILD / "selftests/targets"
FAMILY = TARGETS / "family"
SWAP_TEXT = TARGETS / "swap_text"
WORK = ("-e", "elwfp:work")

# Runs a test with the default back ends: in the guest, where that is LWFP, and on the host.
on_both = pytest.mark.parametrize("place", ["guest", pytest.param("host", marks=pytest.mark.host)])
# For what happens without LWFP. The guest could run these too, but slowly.
host = pytest.mark.host
UPROBE = ("--backend", "uprobe")


def read_rows(path="rows.json"):
    """Each row's count, and why it is inexact or else None."""
    return [(int(float(row["counter-value"])), None if row["exact"] else row["why"])
            for row in json_lines(Path(path).read_text())]


def stat(*arguments, **options):
    """Runs perf nee stat. The result also has .rows, as from read_rows()."""
    run = perf("nee", "stat", "--json", "-o", "rows.json", *arguments, **options)
    run.rows = read_rows()
    return run


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def status_of(pid, key):
    """A field of /proc/PID/status."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return dict(line.split(":", 1) for line in lines)[key].strip()
