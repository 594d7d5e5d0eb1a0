# SPDX-License-Identifier: GPL-2.0
"""The page of --flamegraph: what it holds, how it is written, and how a browser draws it."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
from collections import Counter
from html import unescape
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT
from recordings import (CHECKSUM, CLOCK, NAMED_CODE, OUT_TO_MAIN, STACKS, loading, profile,
                        samples, stacks_to_main)

pytestmark = pytest.mark.host


def record_in_guest(*arguments):
    command = [BUILD.parent / "scripts/lab", "--", "perf", "nee", "record", "-N", "-o", "run.data",
               "--flamegraph", "graph.html", *arguments]
    subprocess.run([str(word) for word in command], stdin=subprocess.DEVNULL, check=True,
                   timeout=TIMEOUT)


def render():
    """The page as Chromium holds it once its scripts have run, with no host name resolving."""
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not installed")
    command = [chromium, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
               "--disable-background-networking", "--disable-component-update", "--disable-sync",
               "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={Path.cwd()}/profile",
               "--window-size=1200,700", "--virtual-time-budget=5000", "--dump-dom"]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    return subprocess.run([*command, Path("graph.html").resolve().as_uri()], capture_output=True,
                          text=True, check=True, timeout=TIMEOUT).stdout


def drawn_frames(page):
    """The samples in each frame, from its tooltip."""
    tooltips = re.findall(r"<title>([^<]*) \([\d.]+%, (\d+) samples\)</title>", page)
    return {unescape(name): int(count) for name, count in tooltips}


def stacks_in(page):
    """The samples of each stack, which starts at its process."""
    def walk(node, path):
        for child in node["c"]:
            yield (*path, child["n"]), child["v"]
            yield from walk(child, (*path, child["n"]))

    root = json.loads(re.search(r"const stacks = \[(.*)\];", Path(page).read_text())[1])
    return +Counter(dict(walk(root, ())))


def test_every_sample_is_there_with_its_inlined_functions():
    profile("-o", "größe.data", "--flamegraph", "größe ✓.html", "--", STACKS, "inlined",
            env={**os.environ, "LC_ALL": "C.UTF-8"})
    stacks = stacks_in("größe ✓.html")
    found = samples("-i", "größe.data")
    [(hottest, count)] = stacks.most_common(1)
    assert hottest[-6:] == ("main", "holder", "outer", "inner", "work", "spin")
    assert re.fullmatch(r"stacks \(\d+\)", hottest[0])
    assert count == sum(stack[0] == "spin" for _, stack in found)
    assert stacks.total() == len(found)


def test_a_very_deep_stack_is_still_drawn():
    profile("--call-graph", "dwarf,65528", "--flamegraph", "graph.html", "--", STACKS, "descend",
            3000)
    frames = drawn_frames(render())
    assert frames["main"] >= frames["[frames left out]"] >= frames["spin"] > 10


def test_progress_shows_on_a_terminal_and_sigterm_ends_the_drawing(spawn):
    terminal, line = pty.openpty()
    # The names of a large program take a while to read.
    tool = spawn("perf", "nee", "record", "-N", *CLOCK, "--flamegraph", "graph.html", "--",
                 "node", "-e", "0", stderr=line)
    os.close(line)
    shown = b""
    while b"drawing the flame graph: 0%" not in shown:
        shown += os.read(terminal, 4096)
    tool.terminate()
    assert tool.wait(TIMEOUT) == -signal.SIGTERM
    os.close(terminal)
    assert b"finishing the file: 0%" in shown
    assert samples() and not Path("graph.html").exists()


@pytest.mark.lab
def test_the_page_shows_whole_stacks():
    record_in_guest(*CHECKSUM, "-e", "elwfp:compress", *loading("image.so", "--calls", 100))
    assert OUT_TO_MAIN in stacks_to_main(samples("-f", "-i", "run.data"))
    page = render()
    frames = drawn_frames(page)
    assert [frames[name] for name in OUT_TO_MAIN] == [100, 100, 200, 200, 200, 200, 200]
    assert frames["compress"] == frames["render"] == 100
    assert not re.search(r"<(script|link|img)[^>]* (src|href)=", page)


@pytest.mark.lab
def test_names_stay_text():
    names = ["gen</script><script>document.title='taken'</script>", "gen<!--<script>",
             "gen <img src=x> &amp; \"é\" \\ /** @options_json **/", 'gen=1+1 a,"b"']
    record_in_guest("-e", "elwfp:gen*", "--", NAMED_CODE, 1, *names)
    assert {stack[0] for _, stack in samples("-f", "-i", "run.data")} == set(names)
    page = render()
    assert [drawn_frames(page).get(name) for name in names] == [100, 200, 300, 400]
    assert "<title>Flame Graph</title>" in page and "<img" not in page
