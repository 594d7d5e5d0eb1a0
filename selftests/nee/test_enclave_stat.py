# SPDX-License-Identifier: GPL-2.0
"""The enclave:* events agree with the host's own counts, and with the SGX model's."""

import subprocess
from pathlib import Path

import pytest

from enclaves import EXAMPLE, HOST, hosting, loader_counts, needs_sgx
from harness import TOOL_FAILED, count, json_lines, perf, refusal

pytestmark = needs_sgx
TRANSITIONS = ("-e", "enclave:ecalls,enclave:exits")
ALL = [f"enclave:{name}" for name in
       ("ecalls", "exits", "async-exits", "epc-faults", "epc-evictions")]


@pytest.fixture
def model(tmp_path):
    """Reads the model's counters."""
    if "sgx_model=on" not in Path("/proc/cmdline").read_text():
        pytest.skip("only the SGX model has counters of its own")
    folder = tmp_path / "debugfs"
    folder.mkdir()
    subprocess.run(["mount", "-t", "debugfs", "none", folder], check=True)
    yield lambda: {file.name: int(file.read_text()) for file in (folder / "sgx_model").iterdir()}
    subprocess.run(["umount", folder], check=True)


@pytest.mark.parametrize("kind", [[], ["-p"]], ids=["debug", "production"])
def test_transitions_are_the_loaders_own(kind):
    result = count(*TRANSITIONS, "-e", "elwfp:serve_ocall", "--", EXAMPLE, *kind, "-t", 3, "-n", 20)
    own = loader_counts(result.stdout)
    assert result.counts == [own["ecalls"] + own["ocalls"]] * 2 + [own["ocalls"]] == [120, 120, 60]


def test_a_runtimes_own_enclu_is_counted(workload):
    target = workload(HOST, "own-enclu", "spin", **hosting())
    result = count(*TRANSITIONS, *target.drive("11"))
    assert result.counts == [11, 11] and not result.stderr


def test_an_enclu_that_has_no_symbol_is_counted_too(workload):
    subprocess.run(["strip", "-o", "stripped", HOST], check=True)
    target = workload("./stripped", "own-enclu", **hosting())
    result = count(*TRANSITIONS, *target.drive("11"))
    assert result.counts == [11, 11] and not result.stderr


def test_an_enclu_that_nothing_leads_to_marks_the_rows(workload):
    subprocess.run(["strip", "-R", ".eh_frame", "-R", ".eh_frame_hdr", "-o", "bare", HOST],
                   check=True)
    result = count(*TRANSITIONS, *workload("./bare", "own-enclu", **hosting()).drive("11"))
    assert all(result.inexact) and "bare has an ENCLU that no symbol" in result.stderr


def test_resuming_after_an_exception_is_no_ecall(workload):
    target = workload(HOST, "fault", **hosting())
    result = count(*TRANSITIONS, "-e", "enclave:async-exits", *target.drive("8"))
    assert result.counts[:2] == [16, 16] and result.counts[2] >= 8


def test_counts_are_the_models(model, workload):
    target = workload(HOST, f"heap={model()['epc_bytes'] // 4096 + 200}", **hosting())
    before = model()
    result = count("-e", "enclave:*", *target.drive("1"))
    grown = {name: value - before[name] for name, value in model().items()}
    ecalls, exits, async_exits, faults, evictions = result.counts
    assert (ecalls, exits) == (grown["eenter"], grown["eexit"]) == (1, 1)
    assert async_exits == grown["aex"]
    # The driver also pages the SECS, and refills its free pages after the run has ended.
    assert 200 <= faults <= grown["eldu"] <= faults + 16
    assert 200 <= evictions <= grown["ewb"] <= evictions + 128


def test_the_default_events_follow_the_target(workload):
    rows = json_lines(perf("nee", "stat", "--json", "--", EXAMPLE, "-n", 4).stderr)
    assert [row["event"] for row in rows[-5:]] == ALL
    assert float(rows[-5]["counter-value"]) == 8

    target = workload(HOST, **hosting())
    text = perf("nee", "stat", *target.drive("6")).stderr
    assert [line.split() for line in text.splitlines() if "enclave:ex" in line] == [
        ["6", "enclave:exits"]]
    assert "enclave" not in perf("nee", "stat", "--", "true").stderr


def test_there_is_no_count_without_an_enclave(spawn):
    result = count("-e", "enclave:exits", "--", "true", status=TOOL_FAILED)
    assert result.counts == [None] and "mapped no SGX enclave" in result.stderr
    assert "mapped no SGX enclave" in refusal("stat", *TRANSITIONS, "-p", spawn("cat").pid)


@pytest.mark.parametrize("arguments, cause", [
    ("stat -e enclave:ocalls -- true", "there are enclave:ecalls"),
    ("stat -e enclave:exits --filter di -- true", "takes no --filter"),
    ("stat -e enclave:exits -a", "needs a process"),
    ("record -e enclave:exits -- true", "not sampled")])
def test_bad_events(arguments, cause):
    assert cause in refusal(*arguments.split())
