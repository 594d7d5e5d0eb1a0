# SPDX-License-Identifier: GPL-2.0
"""Runs a test on each back end, in the guest and on the host."""

import functools

import pytest

from harness import BUILD, json_lines, perf

HAZARDS = BUILD / "selftests/backends/hazards"
# What perf nee doctor calls the things that each one needs.
NEEDS = {"lwfp": ["lwfp"], "uprobe": ["uprobes", "bpf"], "breakpoint": ["breakpoints", "bpf"]}


@functools.cache
def abilities():
    found = json_lines(perf("nee", "doctor", "--json", status=None).stdout)
    return {ability["name"]: ability for ability in found}


def need(*names):
    for name in names:
        if not abilities()[name]["available"]:
            pytest.skip(f"{name}: {abilities()[name]['why']}")


def need_stock_kernel(*names):
    if abilities()["lwfp"]["available"]:
        pytest.skip("this kernel has LWFP")
    need(*names)


def option(name):
    need(*NEEDS[name])
    return ["--backend", name]


def on(*names, quick=False):
    """Sets `backend` to the options that force each one. The guest's runs are slow tests
    unless `quick`."""
    guest = [pytest.param(name, id=name, marks=[] if quick else pytest.mark.slow)
             for name in names]
    host = [pytest.param(name, id=f"{name}-host", marks=pytest.mark.host)
            for name in names if name != "lwfp"]
    return pytest.mark.parametrize("backend", guest + host, indirect=True)


def warnings(run):
    return [line for line in run.stderr.splitlines() if "warning:" in line]
