# SPDX-License-Identifier: GPL-2.0
"""A name or a string that looks like markup, a formula or a terminal's orders stays text."""

import csv
import re
from pathlib import Path

import pytest

from bpf_objects import stat
from harness import count, json_lines, perf, refusal
from recordings import NAMED_CODE
from traces import trace

NAMES = ["</script>", "=1+1", 'a,"b"', "\033]0;title\a\033[2J\x9b1m"]
SHOWN = [*NAMES[:3], r"\x1b]0;title\x07\x1b[2J\xc2\x9b1m"]
CALLS = [100, 200, 300, 400]


def event(name):
    return 'elwfp:"' + name.replace('"', '\\"') + '"'


EVENTS = ("-e", ",".join(map(event, NAMES)), "--", NAMED_CODE, 1, *NAMES)


def harmless(text):
    assert not re.search(r"[\0-\x09\x0b-\x1f\x7f-\x9f]", text)
    return text


@pytest.fixture
def named(puppet):
    puppet.perf_map.write_text("".join(f"{puppet.slot(index):x} 8 {name}\n"
                                       for index, name in enumerate(NAMES)))
    return puppet


@pytest.mark.host
def test_list(named):
    text = harmless(perf("nee", "list", "-p", named.pid).stdout)
    assert all(f" 8  {name}\n" in text for name in SHOWN)
    rows = json_lines(harmless(perf("nee", "list", "--json", "-p", named.pid).stdout))
    assert [row["symbol"] for row in rows
            if (row["type"], row["environment"]) == ("name", "perf-map")] == NAMES


def test_errors_and_suggestions(named):
    line = harmless(refusal("stat", "-e", event(NAMES[3] + "x"), "-p", named.pid))
    assert event(SHOWN[3] + "x") in line and line.count(SHOWN[3]) >= 2
    assert SHOWN[3] in harmless(refusal("stat", "-e", "elwfp:main", "--filter", NAMES[3], "true"))


@pytest.mark.parametrize("options", [(), ("--latency",), ("--by", "comm")], ids=str)
def test_stat_as_csv(options):
    run = count(*options, *EVENTS)
    harmless(Path("counts.csv").read_text() + run.stderr)
    assert [row[2] for row in run.rows] == list(map(event, SHOWN))
    assert run.counts == CALLS


@pytest.mark.parametrize("options", [(), pytest.param(("--latency",), marks=pytest.mark.slow)],
                         ids=str)
def test_stat_as_text_and_json(options):
    text = harmless(perf("nee", "stat", *options, *EVENTS).stderr)
    assert all(f" {calls}      {event(name)}" in text for calls, name in zip(CALLS, SHOWN))
    run = stat(*options, *EVENTS)
    harmless(Path("stat.json").read_text())
    assert [row["event"] for row in run.rows] == list(map(event, NAMES))


def test_trace():
    perf("nee", "trace", "-o", "trace.txt", *EVENTS)
    lines = harmless(Path("trace.txt").read_text()).splitlines()
    assert {line.split(": ", 1)[1] for line in lines} == {f"{event(n)}: {n}" for n in SHOWN}
    run = trace(*EVENTS)
    harmless(Path("trace.json").read_text())
    assert {(hit["event"], hit["symbol"]) for hit in run.hits} == {(event(n), n) for n in NAMES}


def test_a_recording_as_perf_shows_it():
    harmless(perf("nee", "record", "-N", *EVENTS).stderr)
    for command in (["report", "--stdio"], ["script", "-F", "event,ip,sym"], ["evlist"]):
        text = harmless(perf(*command).stdout)
        assert SHOWN[3] in text


def test_a_key_is_no_formula():
    keys = [*NAMES, "+1", "-1", "@x"]
    by = ("--by", "filename", "-e", "syscalls:sys_enter_openat", "--", "cat", "--", *keys)
    perf("nee", "stat", "-x,", "-o", "keys.csv", *by, status=1)
    rows = csv.reader(harmless(Path("keys.csv").read_text()).splitlines()[2:])
    assert {row[7] for row in rows} >= {"</script>", "'=1+1", 'a,"b"', SHOWN[3], "'+1", "'-1",
                                        "'@x"}
    assert {row["filename"] for row in stat(*by, status=1).rows} >= set(keys)
    perf("nee", "stat", "-o", "keys.txt", *by, status=1)
    assert f'filename="{SHOWN[3]}"' in harmless(Path("keys.txt").read_text())
