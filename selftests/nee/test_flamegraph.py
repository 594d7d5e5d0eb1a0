# SPDX-License-Identifier: GPL-2.0
"""The flame graph: what it holds, how it is written, and how a browser draws it."""

import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT, perf
from recordings import (CHECKSUM, CLOCK, ODD_NAMES, OUT_TO_MAIN, STACKS, generating, loading,
                        profile, samples)
from viewers import drawn_frames, drawn_in_svg, render

pytestmark = pytest.mark.host


def record_in_guest(*arguments):
    command = [BUILD.parent / "scripts/lab", "--", "perf", "nee", "record", "-N", "-o", "run.data",
               "--flamegraph", "graph.svg", *arguments]
    subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, check=True,
                   timeout=TIMEOUT)


def test_every_sample_is_there_with_its_inlined_functions():
    profile("-o", "größe.data", "--flamegraph", "größe ✓.svg", "--", STACKS, "inlined",
            env={**os.environ, "LC_ALL": "C.UTF-8"})
    frames = {frame.name: frame for frame in drawn_in_svg("größe ✓.svg")}
    found = samples("-i", "größe.data")
    tower = [frames[name] for name in ("main", "holder", "outer", "inner", "work", "spin")]
    assert [frame.y for frame in tower] == sorted({frame.y for frame in tower}, reverse=True)
    assert frames["spin"].samples == sum(stack[0] == "spin" for _, stack in found)
    assert frames["all"].samples == len(found)
    assert re.fullmatch(r".*stacks\.c:\d+\nnative, inlined, in .*/stacks", frames["inner"].details)


def test_a_function_is_one_frame_whatever_its_tier():
    tiers = [f"JS:{mark}emit /srv/app.js:3:14" for mark in "~^*"]
    profile("--flamegraph", "graph.svg", *generating(*tiers, "JS:*emit /srv/other.js:9:1"))
    found = [stack[0] for _, stack in samples()]
    merged, other = sorted((frame for frame in drawn_in_svg("graph.svg") if frame.name == "emit"),
                           key=lambda frame: frame.details)
    assert merged.samples == sum(map(found.count, tiers)) and merged.label == "emit"
    assert re.fullmatch(r"/srv/app.js:3\nJIT \d+%, interpreted \d+%", merged.details)
    assert other.details == "/srv/other.js:9\nJIT"


def test_pools_are_merged_and_events_kept_apart():
    for name in "worker-1", "worker-2":
        shutil.copy(STACKS, name)
    profile("-e", "page-faults/period=1/u", "--flamegraph", "graph.svg", "--", "sh", "-c",
            "./worker-1 roomy; ./worker-2 roomy")
    frames = drawn_in_svg("graph.svg")
    events = [event for event, _ in samples()]
    assert sorted(frame.samples for frame in frames if frame.name == "all") == \
        sorted(map(events.count, set(events)))
    assert [frame.name for frame in frames if frame.name.startswith("worker")] == ["worker-*"] * 2


@pytest.mark.slow
def test_a_very_deep_stack_is_still_drawn():
    profile("--call-graph", "dwarf,65528", "--flamegraph", "graph.svg", "--", STACKS, "descend",
            3000)
    frames = {frame.name: frame.samples for frame in drawn_in_svg("graph.svg")}
    assert frames["main"] >= frames["[frames left out]"] >= frames["spin"] > 10


def test_the_page_draws_zooms_and_searches_and_names_stay_text():
    profile("--flamegraph", "graph", *generating(*ODD_NAMES))
    found = [stack[0] for _, stack in samples()]
    page = Path("graph").read_text()
    assert not re.search(r"<(script|link|img)[^>]* (src|href)=", page)
    Path("used.html").write_text(page + """<script>
        const before = document.querySelector("main").innerHTML;
        [...document.querySelectorAll(".frame")].find(f => f.title.startsWith("gen=")).click();
        search.value = "gen=1+1";
        search.oninput();
        document.body.append(Object.assign(document.createElement("aside"), {innerHTML: before}));
        </script>""")
    zoomed, whole = render("used.html").split("<aside>")
    assert [drawn_frames(whole)[name] for name in ODD_NAMES] == list(map(found.count, ODD_NAMES))
    assert set(drawn_frames(zoomed)) & set(ODD_NAMES) == {ODD_NAMES[-1]}
    assert f"{100 * found.count(ODD_NAMES[-1]) / len(found):.1f}% matches" in zoomed
    assert "<title>Flame graph</title>" in zoomed and re.search(r"JIT [\d.]+%", whole)

    perf("nee", "export", "-o", "graph.svg")
    assert {frame.name for frame in drawn_in_svg("graph.svg")} >= set(ODD_NAMES)


def test_progress_shows_on_a_terminal_and_sigterm_ends_the_drawing(spawn):
    terminal, line = pty.openpty()
    # The names of a large program take a while to read.
    tool = spawn("perf", "nee", "record", "-N", *CLOCK, "--flamegraph", "graph.html", "--",
                 "node", "-e", "0", stderr=line)
    os.close(line)
    shown = b""
    while b"exporting: 0%" not in shown:
        shown += os.read(terminal, 4096)
    tool.terminate()
    assert tool.wait(TIMEOUT) == -signal.SIGTERM
    os.close(terminal)
    assert b"finishing the file: 0%" in shown
    assert samples() and not Path("graph.html").exists()


@pytest.mark.lab
def test_the_graph_shows_whole_stacks_of_probes():
    record_in_guest(*CHECKSUM, "-e", "elwfp:compress", *loading("image.so", "--calls", 100))
    frames = drawn_in_svg("graph.svg")
    counts = [[frame.samples for frame in frames if frame.name == name] for name in OUT_TO_MAIN]
    assert counts == [[100]] * 2 + [[100, 100]] * 5
