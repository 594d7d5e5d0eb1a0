# SPDX-License-Identifier: GPL-2.0
"""Ecalls and ocalls are counted once, and named from their runtime's tables."""

import pytest

from enclaves import LIBRARY_OS, generated, needs_sgx
from harness import count, json_lines, perf

pytestmark = needs_sgx
ECALLS, EXITS = "enclave:ecalls", "enclave:exits"
NAP_NS = 20_000_000
each_sdk = pytest.mark.parametrize("runtime", ["sdk", "oe"])


def by_symbol(*arguments, **options):
    """The rows, by their event and name."""
    result = perf("nee", "stat", "--json", "-e", f"{ECALLS},{EXITS}", "--by", "symbol", *arguments,
                  **options)
    return {(row["event"], row["symbol"]): row for row in json_lines(result.stderr)}


def counts_of(rows):
    return {key: int(float(row["counter-value"])) for key, row in rows.items()}


@each_sdk
def test_a_name_counts_the_function_and_not_its_proxy(runtime):
    result = count("-e", "elwfp:seal", "-e", "elwfp:note", "-e", f"elwfp:seal@{runtime}_host",
                   *generated(runtime, seals=3))
    assert result.counts == [3, 6, 3] and not any(result.inexact)


@each_sdk
def test_transitions_by_name(runtime):
    rows = by_symbol(*generated(runtime, idles=5, seals=2, crashes=1))
    assert counts_of(rows) == {
        (ECALLS, "idle"): 5, (ECALLS, "seal"): 2, (ECALLS, "crash"): 1, (ECALLS, "[exception]"): 1,
        (ECALLS, "[ocall return]"): 6,
        (EXITS, "note"): 4, (EXITS, "nap"): 2, (EXITS, "[ecall return]"): 9}
    assert all(row["exact"] for row in rows.values())


def test_an_ecalls_time_includes_that_of_its_ocalls():
    rows = by_symbol("--latency", *generated("sdk", idles=5, seals=2))
    assert counts_of(rows) == {(ECALLS, "idle"): 5, (ECALLS, "seal"): 2, (EXITS, "note"): 4,
                               (EXITS, "nap"): 2}
    assert 2 * NAP_NS * 0.9 <= rows[EXITS, "nap"]["total_ns"] <= rows[ECALLS, "seal"]["total_ns"]


def test_a_library_oss_ocalls_by_name():
    assert counts_of(by_symbol("--", *LIBRARY_OS, input="1\n1\n")) == {
        (ECALLS, "[enclave_start]"): 1, (ECALLS, "[ocall return]"): 7,
        (EXITS, "read_file"): 2, (EXITS, "next_job"): 3, (EXITS, "report"): 2, (EXITS, "exit"): 1}
