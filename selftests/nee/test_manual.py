# SPDX-License-Identifier: GPL-2.0
"""The commands that the README and the manual show run as they stand.

A :: block, or a fence marked sh, holds commands. Where it has "$ " prompts, the other lines are
output. Output alone, templates and what only a host can do go in a code-block or another fence.
"""

import os
import re
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest

from harness import BUILD, TIMEOUT

TOP = BUILD.parent
PAGES = [TOP / "README.md", *sorted(TOP.glob("Documentation/tools/perf-nee/*.rst"))]
QUICK = {"README", "arguments", "events", "installing", "latency", "recording", "tracing"}
BLOCK = {".md": r"^```(?:sh|console)\n((?:.*\n)*?)```",
         ".rst": r"^(?!\.\. )( *)(?:\S.*)?::\n\n((?:\1 +\S.*\n|\n)+)"}
# This is the guest already, and everything has been built.
STAND_INS = {"scripts/lab": 'while [ $# != 0 ] && [ "$1" != -- ]; do shift; done; exec "${@:2}"',
             "bin/make": 'exec /usr/bin/make -n MAKE=true "$@"'}
# Some show how a call fails, by having cat open a file that is not there.
FAILS = r"-- cat /(absent|no/such)$"


def commands_in(page):
    for block in re.finditer(BLOCK[page.suffix], page.read_text(), re.MULTILINE):
        lines = dedent(block[block.lastindex]).replace("\\\n", "").splitlines()
        prompted = [line[2:] for line in lines if line.startswith("$ ")]
        yield from prompted or filter(None, lines)


def imitate_checkout():
    Path("scripts").mkdir()
    for entry in [TOP / "Makefile", *TOP.glob("*/"), *TOP.glob("scripts/*")]:
        name = str(entry.relative_to(TOP))
        if name not in ("scripts", "bin", *STAND_INS):
            Path(name).symlink_to(entry)
    for name, script in STAND_INS.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(f"#!/bin/bash\n{script}\n")
        Path(name).chmod(0o755)


@pytest.mark.parametrize("page", [
    pytest.param(page, id=page.stem, marks=[] if page.stem in QUICK else pytest.mark.slow)
    for page in PAGES if page.stem in QUICK or any(commands_in(page))])
def test_commands_run_as_they_stand(page):
    script = ""
    for command in commands_in(page):
        script += f"{command}\n[ $? = {int(bool(re.search(FAILS, command)))} ] || exit 1\n"
    assert script
    imitate_checkout()
    run = subprocess.run(["bash", "-v", "-c", script], stdin=subprocess.DEVNULL, errors="replace",
                         stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=3 * TIMEOUT,
                         env={**os.environ, "PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"})
    assert run.returncode == 0, run.stderr[-3000:]
