# SPDX-License-Identifier: GPL-2.0
"""perf nee export and diff: each format in its own reader, beside what perf script reads."""

import os
import re
import shutil
import socket
import subprocess
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT, json_lines, perf, refusal
from recordings import (CLOCK, DWARF, ODD_NAMES, STACKS, STACKS_FP, STOCK_PERF, generating,
                        loading, profile, record, samples, stock)
from viewers import drawn_in_svg, firefox_profiler, folded, pprof, speedscope

pytestmark = pytest.mark.host

SOURCE = BUILD.parent / "selftests/profiles/stacks.c"
INLINED = ("main", "holder", "outer", "inner", "work", "spin")


def export(output, *options):
    return perf("nee", "export", "-o", output, *options)


def own_periods(*options):
    """The sum of the periods of each function's own samples, by perf script."""
    periods = Counter()
    for line in stock("script", "-G", "-F", "period,ip,sym", *options).splitlines():
        period, _, name = line.split(maxsplit=2)
        periods[name] += int(period)
    return periods


def own_weights(path):
    weights = Counter()
    for stack, weight in folded(path).items():
        weights[stack[-1]] += weight
    return weights


def line_of(text):
    return SOURCE.read_text().splitlines().index(text) + 1


def record_both():
    """Generated code with odd names, and then native code with inlined frames."""
    profile(*DWARF, "--", "sh", "-c", '"$@" && exec "$0" inlined', STACKS,
            *generating(*ODD_NAMES)[1:])
    return own_periods()


def test_folded_stacks_in_speedscope():
    periods = record_both()
    export("out.folded")
    shown = speedscope("out.folded")
    assert all(shown[name] == periods[name] > 0 for name in (*ODD_NAMES[:2], ODD_NAMES[3], "spin"))
    assert shown[ODD_NAMES[2].replace(";", ":")] == periods[ODD_NAMES[2]]
    assert folded("out.folded").total() == periods.total()
    assert any(stack[0] == "stacks" and stack[-6:] == INLINED for stack in folded("out.folded"))
    lines = export("-", "--format", "folded-lines").stdout
    assert re.search(rf";outer \([^;]*stacks\.c:{line_of(chr(9) + 'inner();')}\);inner ", lines)


def test_pprof_in_pprof():
    periods = record_both()
    export("out.pb.gz")
    top = pprof("-top", "-unit=ns", "-nodefraction=0", "out.pb.gz")
    shown = {name: int(own) for own, name in re.findall(r"^ *(\d+)(?:ns)?(?: +\S+){4}  (.*)", top,
                                                        re.MULTILINE)}
    assert all(shown[name] == periods[name] > 0 for name in (*ODD_NAMES, "spin"))
    assert "Type: cpu\n" in top and "inner (inline)" in shown
    assert f"stacks.c:{line_of(chr(9) + 'inner();')} (inline)" in pprof("-traces", "-lines",
                                                                        "out.pb.gz")
    tags = pprof("-tags", "-focus=spin", "out.pb.gz")
    assert dict(re.findall(r"(\w+): Total.*\n.*: (.*)", tags)).items() >= {
        "command": "stacks", "host": socket.gethostname(), "code": "native",
        "pid": stock("script", "-G", "-F", "pid").split()[-1]}.items()


def test_firefox_profiler_in_its_own_code():
    # More samples than the exporter keeps in memory.
    record("-e", "cpu-clock:u", "-F", 10000, *DWARF, "--", STACKS, "inlined")
    periods = own_periods()
    export("out.json")
    [answer] = firefox_profiler("out.json", "thread functions")
    shown = {function["name"]: function for function in answer["functions"]}
    assert answer["friendlyThreadName"] == "stacks" and shown["spin"]["library"] == "stacks"
    assert shown["spin"]["selfSamples"] == pytest.approx(periods["spin"] / 1e6)
    assert shown["inner"]["totalSamples"] == shown["work"]["totalSamples"]


def test_samples_weigh_their_periods_and_events_stay_apart():
    record(*CLOCK, "-e", "page-faults/period=3/u", "-g", "--", STACKS_FP, "roomy")
    faults = sum(event.startswith("page-faults") for event, _ in samples())
    export("out.folded")
    assert sum(weight for stack, weight in folded("out.folded").items()
               if stack[0].startswith("page-faults")) == 3 * faults > 0
    export("out.pprof")
    assert f"of {3 * faults} total" in pprof("-top", "-sample_index=page-faults/period=3/u",
                                             "out.pprof")
    export("one.folded", "-e", "cpu-clock")
    assert folded("one.folded").total() == own_periods().total() - 3 * faults
    assert "only of" in refusal("export", "-e", "cycles", "-o", "none.folded")


@pytest.mark.parametrize("options", [("-g",), (*DWARF, "-z")])
def test_a_recording_by_plain_perf(options):
    stock("record", "-N", "-o", "perf.data", *map(str, CLOCK), *options, "--", STACKS_FP, "inlined")
    export("out.folded")
    [(hottest, weight)] = folded("out.folded").most_common(1)
    assert "main;holder;outer;inner" in ";".join(hottest) and hottest[-1] == "spin"
    assert weight == own_periods()["spin"]


def test_images_and_copies_of_files_keep_their_kinds():
    shutil.copy(STACKS, "deleted")
    option, image, _, *launch = loading("image.so", "--calls", 300, "--work", 50000)
    profile("--flamegraph", "graph.svg", option, image, "--", "sh", "-c",
            './deleted roomy && rm deleted && exec "$@"', "sh", *launch)
    frames = {frame.name: frame for frame in drawn_in_svg("graph.svg")}
    assert frames["checksum"].details.endswith("\nimage, in image.so")
    assert frames["spin"].details.endswith("\nnative, in deleted")


def test_bad_input_gets_one_line_and_overwrites_nothing():
    profile("--", STACKS, "roomy")
    whole = Path("perf.data").read_bytes()
    start = int.from_bytes(whole[40:48], "little")
    Path("out.svg").write_text("earlier")
    for content, cause in [(b"", "is empty"), (b"\x7fELF" * 100, "is not a perf.data"),
                           (whole[:50], "is truncated"), (whole[:start + 100], "is truncated"),
                           (whole[:-1], "is truncated"), (whole[7::-1] + whole[8:], "big-endian"),
                           (whole[:48] + bytes(8) + whole[56:], "is unfinished"),
                           (whole[:start] + bytes(64) + whole[start + 64:], "is damaged")]:
        Path("bad.data").write_bytes(content)
        assert cause in refusal("export", "-i", "bad.data", "-o", "out.svg")
        assert cause in refusal("diff", "perf.data", "bad.data", "-o", "out.svg")
    shutil.copy("perf.data", "other.svg")
    os.symlink("perf.data", "link.svg")
    for arguments, cause in [(["-i", "absent", "-o", "out.svg"], "No such file"),
                             (["-i", ".", "-o", "out.svg"], "regular file"),
                             (["-o", "out.svg", "--format", "png"], "not 'png'"),
                             (["-o", "out.png"], "cannot tell the format"), ([], "with -o"),
                             (["-o", "link.svg"], "overwrite the input"),
                             (["-o", "./perf.data", "--format", "SVG"], "overwrite the input"),
                             (["-o", "other.svg"], "is a recording")]:
        assert cause in refusal("export", *arguments)
    assert "overwrite an input" in refusal("diff", "perf.data", "other.svg", "-o", "other.svg")
    assert Path("perf.data").read_bytes() == Path("other.svg").read_bytes() == whole
    assert Path("out.svg").read_text() == "earlier"


def test_diff_follows_functions_across_tiers_and_lines():
    # Each name runs for longer than the one before it.
    profile(*generating("JS:^emit /v1/app.js:3:1", "JS:*gone /v1/app.js:7:1"))
    profile(*generating("JS:*new /v2/app.js:1:1", "JS:^emit /v2/app.js:5:1",
                        "JS:*emit /v2/app.js:5:1"))
    before, after = own_periods("-i", "perf.data.old"), own_periods()
    rows = {row["function"]: (row["before"], row["after"])
            for row in json_lines(perf("nee", "diff", "--json", "-o", "diff.svg").stdout)}
    assert rows["emit"] == (before["JS:^emit /v1/app.js:3:1"],
                            after["JS:^emit /v2/app.js:5:1"] + after["JS:*emit /v2/app.js:5:1"])
    assert rows["gone"] == (before["JS:*gone /v1/app.js:7:1"], 0)
    colours = {frame.name: frame.colour for frame in drawn_in_svg("diff.svg")}
    assert (colours["new"], colours["gone"]) == ("#f2695c", "#5c9ef2")

    _, grew, shrank = perf("nee", "diff", "perf.data.old", "perf.data").stdout.split("\n\n")
    assert grew.splitlines()[1].endswith("emit (app.js)")
    assert shrank.splitlines()[1].endswith("gone (app.js)")
    rows = json_lines(perf("nee", "diff", "--json", "--normalize").stdout)
    assert sum(row["before"] for row in rows) == pytest.approx(after.total())
    record("-e", "page-faults:u", "-c", 1, "--", "true")
    assert "no event in common" in refusal("diff")


def record_and_move(name):
    Path("first").mkdir()
    profile("-o", "first/perf.data", *generating("moved_function"))
    os.rename("first", "second")
    os.rename("second/perf.data", f"second/{name}")


@pytest.mark.parametrize("name, folder", [("perf.data.old", "perf.data.code"),
                                          ("monday", "monday.code")])
def test_a_moved_recording_keeps_its_names(name, folder):
    record_and_move(name)
    os.rename("second/perf.data.code", "away")
    assert "perf.data.code is not beside" in export("out.folded", "-i", f"second/{name}").stderr
    os.rename("away", f"second/{folder}")
    assert not export("out.folded", "-i", f"second/{name}").stderr
    assert own_weights("out.folded")["moved_function"]
    assert "moved_function" in perf("report", "--stdio", "-i", f"second/{name}").stdout


def test_an_archive_gives_any_perf_the_names():
    record_and_move("perf.data")
    # As the package has it: no perf on PATH, and ours under another name.
    os.symlink(shutil.which("perf"), "perf-nee")
    subprocess.run(["../perf-nee", "archive"], cwd="second", check=True, timeout=TIMEOUT,
                   env={**os.environ, "PATH": os.defpath})
    shutil.rmtree("second/perf.data.code")
    shutil.rmtree(".debug")
    perf("archive", "--unpack", "second/perf.data.tar.bz2")
    assert "moved_function" in subprocess.run(
        [STOCK_PERF, "report", "--stdio", "-i", "second/perf.data"], capture_output=True,
        text=True, timeout=TIMEOUT).stdout


def test_a_recording_in_the_first_format_opens_whole():
    """It has a loaded image and generated code, and was written to a folder that has gone."""
    with tarfile.open(Path(__file__).with_name("first_format.tar.xz")) as archive:
        archive.extractall()
    assert not export("out.folded").stderr
    weights = own_weights("out.folded")
    assert (weights["checksum"], weights["emit (app.js:3)"]) == (179_000_000, 22_000_000)
    assert weights.total() == own_periods().total()
    export("out.svg")
    kinds = {frame.name: frame.details.split("\n")[-1] for frame in drawn_in_svg("out.svg")}
    assert (kinds["checksum"], kinds["emit"]) == ("image, in image.so", "JIT")
