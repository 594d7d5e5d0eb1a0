# SPDX-License-Identifier: GPL-2.0
"""perf nee stat's formats, against perf stat's own."""

import re
from pathlib import Path

import pytest

from harness import PUPPET, count, json_lines, perf

WORK = ["--", PUPPET, "call hot 12"]


@pytest.mark.parametrize("extra", [[], ["-r", 2], ["-I", 60000]])
def test_columns_and_keys_are_perf_stats(extra):
    def lines(style, *tool):
        return perf(*tool, style, *extra, "-e", "page-faults", *WORK).stderr

    ours, theirs = (lines("-x;", *tool).split(";") for tool in (["nee", "stat"], ["stat"]))
    assert len(ours) == len(theirs) and ours.index("page-faults") == theirs.index("page-faults")
    ours, theirs = (json_lines(lines("--json", *tool))[0] for tool in (["nee", "stat"], ["stat"]))
    # perf 7.3 leaves these out where there is no metric.
    keys = [key for key in ours if key in theirs or key not in ("metric-value", "metric-unit")]
    assert [(key, type(ours[key])) for key in keys] == [(key, type(theirs[key])) for key in theirs]


def test_text_has_a_row_for_each_event_as_typed():
    text = perf("nee", "stat", "-e", "{task-clock,faults},elwfp:hot", "-e", "cs", *WORK).stderr
    assert re.search(r"\d\.\d\d msec task-clock\n +[1-9]\d* +faults\n +12 +elwfp:hot\n +\d+ +cs\n",
                     text)
    assert "seconds time elapsed" in text


def test_without_events_it_counts_perfs_usual_ones():
    assert {"task-clock", "page-faults", "cycles"} <= {row[2] for row in count(*WORK).rows}


def test_repeats_are_averaged():
    script = f'echo >>runs; {PUPPET} "call hot $(($(wc -l <runs) * 10))"'
    [row] = count("-r", 3, "-e", "elwfp:hot", "--", "sh", "-c", script).rows
    assert (row[0], row[3]) == ("20", "28.87%")


def test_awkward_name_stays_text(puppet):
    puppet.ask('publish 0 a,"b"')
    event = r'elwfp:"a,\"b\""'
    assert count("-e", event, *puppet.drive("call 0 3")).rows[0][:3] == ["3", "", event]
    [row] = json_lines(perf("nee", "stat", "-j", "-e", event, *puppet.drive("call 0 4")).stderr)
    assert (row["event"], float(row["counter-value"])) == (event, 4)


def test_output_file_is_replaced_or_appended_to():
    for options in ([], [], ["--append"]):
        assert perf("nee", "stat", "-j", "-o", "out", *options, "-e", "elwfp:hot",
                    *WORK).stderr == ""
    assert len(json_lines(Path("out").read_text())) == 2
