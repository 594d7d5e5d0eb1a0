# SPDX-License-Identifier: GPL-2.0
"""A recording keeps the arguments of each hit, and perf script hands them to Python."""

import json
import re
from pathlib import Path

import pytest

from enclaves import CHECK_ACCOUNT, EXAMPLE, needs_sgx
from harness import BUILD, TOOL_FAILED, json_lines, perf
from recordings import (CHECKSUM, DWARF, OUT_TO_MAIN, STACKS, loading, record, samples,
                        stacks_to_main, stock)
from signatures import C_CALLS, OPTIMIZED

HANDLER = """
import json
def process_event(event):
    print(json.dumps([event["ev_name"], event.get("symbol"), {}]))
"""


def handled():
    """What a script is given: the event, function and arguments of each sample."""
    Path("handler.py").write_text(HANDLER.format('event.get("args")'))
    return json_lines(perf("script", "--no-inline", "-s", "handler.py").stdout)


def test_parameters_and_results_in_our_perf_and_an_unmodified_one():
    record("-e", "elwfp:probed_*,elwfp:probed_*%return", "--", OPTIMIZED)
    found = handled()
    assert [(name.removeprefix("probed_"), arguments) for _, name, arguments in found] == C_CALLS

    Path("handler.py").write_text(HANDLER.format('json.loads(event["raw_buf"])'))
    assert json_lines(stock("script", "-s", "handler.py")) == found

    [line] = [line for line in perf("script").stdout.splitlines() if "twice" in line]
    assert json.loads(re.search("{.*}", line)[0]) == {"single": 1.5, "between": 7, "twice": -0.25}


@pytest.mark.host
def test_a_cut_string_is_marked():
    record("-e", "elwfp:main", "--fetch", "shape=+0(+8(%si)):string,count=+0(+16(%si)):string",
           "--", STACKS, "descend", "0" * 5000)
    [(_, _, arguments)] = handled()
    assert (arguments["shape"], arguments["$truncated"]) == ("descend", ["count"])


@pytest.mark.host
def test_the_summary_names_only_the_inexact_probes():
    result = record("-e", "elwfp:credit,elwfp:balance", "--", BUILD / "selftests/calls/folded-gcc")
    assert re.findall(r"(\S+) \(inexact: (.*)\)", result.stderr) == [
        ("elwfp:credit", "shares its code with debit")]


@pytest.mark.slow
def test_fetched_values_beside_stacks_and_other_events():
    record("-e", "page-faults/period=1/u", *CHECKSUM, "--fetch", "n=%di:u32,bad=+0(%di):string",
           *DWARF, *loading("image.so", "--calls", 20))
    found = handled()
    assert [arguments for event, _, arguments in found if event == CHECKSUM[1]] == [
        {"n": n, "bad": None} for n in range(20)]
    assert {arguments for event, _, arguments in found if event != CHECKSUM[1]} == {None}
    assert stacks_to_main(hit for hit in samples() if hit.event == CHECKSUM[1]) == {OUT_TO_MAIN}


@pytest.mark.slow
def test_usdt_arguments_of_a_real_program():
    record("-e", "usdt:python:gc__start", "--", "/usr/bin/python3", "-I", "-S", "-c",
           "import gc; gc.disable(); [gc.collect(n) for n in (1, 2, 1, 0, 1)]")
    generations = "".join(str(arguments["arg1"]) for _, _, arguments in handled())
    assert "12101" in generations


@needs_sgx
@pytest.mark.slow
def test_in_an_enclave():
    record(*CHECK_ACCOUNT, "-g", "--", EXAMPLE, "-n", 1)
    assert [arguments["position"] for _, _, arguments in handled()] == list(range(100))


@pytest.mark.slow
def test_they_can_be_left_out():
    record("--no-args", *CHECKSUM, "--filter", "request < 2", *loading("image.so"))
    assert handled() == [["elwfp:checksum", "checksum", None]] * 2
    assert "no sample has arguments" in perf("script", "-s", "nee-args.py",
                                             status=TOOL_FAILED).stderr


def test_the_example_weighs_values():
    record(*CHECKSUM, "--fetch", "request,low=%di:b1@0/8", *loading("image.so", "--calls", 5))
    assert perf("script", "-s", "nee-args.py", "--", "--sum", "request").stdout.splitlines() == [
        "elwfp:checksum: 5 hits, 10 request", "  low: 2 distinct",
        "             6  60.0%  0", "             4  40.0%  1"]


@pytest.mark.slow
def test_the_example_ranks_values():
    record("-e", "elwfp:write@libc", "--fetch", "fd=%di:s32,bytes=%dx:u64",
           "--", "sh", "-c", "printf 1; printf 12; printf 123456789 >&2")
    assert perf("script", "report", "nee-args", "--top", 1).stdout.splitlines()[:3] == [
        "elwfp:write@libc: 3 hits", "  fd: 1 distinct", "             3 100.0%  1"]
