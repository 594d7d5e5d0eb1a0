# SPDX-License-Identifier: GPL-2.0
"""perf nee doctor: what it finds, and that its remedies work."""

from pathlib import Path

import pytest

from harness import json_lines, perf, refusal


def missing(**options):
    """The fix for each thing that cannot be done."""
    output = perf("nee", "doctor", "--json", **options).stdout
    return {row["name"]: row["fix"] for row in json_lines(output) if not row["available"]}


@pytest.fixture
def sysctl():
    before = {}

    def write(name, value):
        path = Path("/proc/sys", name.replace(".", "/"))
        before.setdefault(path, path.read_text())
        path.write_text(str(value))

    yield write
    for path, value in before.items():
        path.write_text(value)


def test_root_in_the_guest_lacks_at_most_a_pmu():
    assert set(missing()) <= {"pmu"}


def test_sysctls_that_it_names_unlock_what_it_says(as_nobody, sysctl):
    sysctl("kernel.perf_event_paranoid", 2)
    sysctl("kernel.yama.ptrace_scope", 1)
    fixes = missing(**as_nobody)
    assert "lwfp" not in fixes and fixes["bpf"] == fixes["uprobes"] == "run as root"
    for name in ["attach", "kernel", "system-wide"]:
        sysctl(*fixes[name].removeprefix("sudo sysctl ").split("="))
        assert name not in missing(**as_nobody)


def test_hidden_kernel_names(sysctl):
    sysctl("kernel.kptr_restrict", 2)
    assert missing()["kallsyms"] == "sudo sysctl kernel.kptr_restrict=0"


@pytest.mark.host
def test_text_agrees_with_the_running_kernel():
    lines = perf("nee", "doctor").stdout.splitlines()
    answers = dict(line.split()[:2] for line in lines if line[0] != " ")
    assert (answers["lwfp"] == "yes") <= Path("/sys/bus/event_source/devices/lwfp").exists()
    assert (answers["btf"] == "yes") == Path("/sys/kernel/btf/vmlinux").exists()
    assert sum(" fix: " in line for line in lines) == list(answers.values()).count("no")
    assert "no operand" in refusal("doctor", "now")
