# SPDX-License-Identifier: GPL-2.0
"""Reads exports with the programs that people read them with."""

import base64
import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter, namedtuple
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

from harness import BUILD, TIMEOUT

VIEWERS = BUILD / "selftests/viewers"
TOOLTIP = re.compile(r"(?P<name>.*) \((?:[\d.]+%, (?P<samples>\d+) samples?)?(?P<rest>[^()]*)\)"
                     r"\n(?P<details>(?s:.*))")

Drawn = namedtuple("Drawn", "name label samples figures details y colour")


def run(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            timeout=TIMEOUT, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def render(page, fragment=""):
    """The page as Chromium holds it once its scripts have run, with no host name resolving."""
    return run("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
               "--disable-background-networking", "--disable-component-update", "--disable-sync",
               "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={Path.cwd()}/profile",
               "--window-size=1200,700", "--virtual-time-budget=5000", "--dump-dom",
               *["--no-sandbox"] * (os.geteuid() == 0), Path(page).resolve().as_uri() + fragment)


def drawn_frames(page):
    """The samples in the frames of each name in a rendered page, from their tooltips."""
    counts = Counter()
    for title in re.findall(r'<div class="frame[^"]*" title="([^"]*)"', page):
        tooltip = TOOLTIP.fullmatch(unescape(title))
        counts[tooltip["name"]] += int(tooltip["samples"])
    return counts


def drawn_in_svg(path):
    frames = []
    for group in ElementTree.parse(path).findall("{http://www.w3.org/2000/svg}g"):
        tooltip, box = TOOLTIP.fullmatch(group.findtext("{*}title")), group.find("{*}rect")
        frames.append(Drawn(tooltip["name"], group.findtext("{*}text"),
                            int(tooltip["samples"] or 0), tooltip["rest"], tooltip["details"],
                            int(box.get("y")), box.get("fill")))
    return frames


def folded(path):
    """The weight of each stack, outermost frame first."""
    lines = (line.rsplit(" ", 1) for line in Path(path).read_text().splitlines())
    return Counter({tuple(stack.split(";")): int(weight) for stack, weight in lines})


def pprof(*arguments):
    return run("go", "tool", "pprof", *arguments)


def speedscope(path):
    """Each function's own weight, from the table of speedscope's Sandwich view."""
    content = base64.b64encode(Path(path).read_bytes()).decode()
    loader = Path("load.js").resolve()
    loader.write_text(f"speedscope.loadFileFromBase64({json.dumps(str(path))}, '{content}')")
    page = render(VIEWERS / "speedscope/dist/release/index.html",
                  f"#localProfilePath={loader}&view=sandwich")
    rows = [[unescape(re.sub(r"<[^>]*>", "", cell)) for cell in row.split("</td>")]
            for row in re.findall(r"<tr [^>]*>(<td.*?)</tr>", page)]
    return {name: int(own.split()[0].replace(",", "")) for _, own, name, _ in rows}


def firefox_profiler(path, *queries):
    """The answers of the Firefox Profiler's own code, through its command line."""
    program = ["node", VIEWERS / "firefox-profiler/dist/profiler-cli.js"]
    # The path of its socket must be short. Its own "load" gives the daemon only 500 ms to start.
    with tempfile.TemporaryDirectory() as sessions:
        environment = {**os.environ, "PROFILER_CLI_SESSION_DIR": sessions}
        daemon = subprocess.Popen([*program, "--daemon", Path(path).resolve(), "--session", "test"],
                                  env=environment)
        try:
            log, deadline = Path(sessions, "test.log"), time.monotonic() + TIMEOUT
            while not (log.exists() and re.search("Profile loaded|Failed", log.read_text())):
                assert daemon.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            return [json.loads(run(*program, *query.split(), "--session", "test", "--json",
                                   env=environment)) for query in queries]
        finally:
            daemon.kill()
            daemon.wait()
