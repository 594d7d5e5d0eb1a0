# SPDX-License-Identifier: GPL-2.0
"""The README and the manual are true: their commands run, and print what they show."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, json_lines, perf
from manual import MANUAL, TOP, agrees, steps_in
from runtimes import installed

PAGES = {"README": TOP / "README.md", **{
    str(page.relative_to(MANUAL).with_suffix("")): page for page in sorted(MANUAL.rglob("*.rst"))}}
QUICK = {"README", "arguments", "events", "installing", "latency", "recording", "tracing",
         "tutorial/first-probe", "tutorial/bpf"}
# These lessons are for the reader's own kernel, and name the runtime that they need.
ON_HOST = {"tutorial/node": ("node", "20"), "tutorial/java": ("java", "17")}
# This is the guest already, and everything has been built.
STAND_INS = {"scripts/lab": 'while [ $# != 0 ] && [ "$1" != -- ]; do shift; done; exec "${@:2}"',
             "bin/make": 'exec /usr/bin/make -n MAKE=true "$@"'}
# Some show how a call fails, by having cat open a file that is not there.
FAILS = r"-- cat /(absent|no/such)$"
MAN_PAGE = "".join(part.read_text() for part in TOP.glob("tools/perf/Documentation/*nee*.txt"))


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


def follow(steps):
    """Types the commands into one shell."""
    assert steps
    script = "trap 'kill $(jobs -p)' EXIT\n"
    for number, step in enumerate(steps):
        status = int(bool(re.search(FAILS, step.command)))
        script += f"{{ {step.command}\n}} >.output{number} 2>&1\n"
        script += f"[ $? = {status} ] || {{ cat .output{number} >&2; exit 1; }}\n"
    imitate_checkout()
    run = subprocess.run(["bash", "-v", "-c", script], stdin=subprocess.DEVNULL, errors="replace",
                         stderr=subprocess.PIPE, timeout=3 * TIMEOUT,
                         env={**os.environ, "PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"})
    assert run.returncode == 0, run.stderr[-3000:]
    printed = [Path(f".output{number}").read_text(errors="replace") for number in range(len(steps))]
    wrong = [f"$ {step.command}\n{text[:3000]}" for step, text in zip(steps, printed)
             if step.output is not None and not agrees(step.output, text)]
    assert not wrong, "The page shows something else for:\n" + "\n".join(wrong)


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow)
    for name, page in PAGES.items()
    if name in QUICK or (name not in ON_HOST and any(steps_in(page)))])
def test_a_page_in_the_guest(name):
    # The README quotes a lesson, which is followed on the host.
    quoted = [step for lesson in ON_HOST for step in steps_in(PAGES[lesson]) if name == "README"]
    follow([step for step in steps_in(PAGES[name]) if step not in quoted])


@pytest.mark.host
@pytest.mark.parametrize("name", ON_HOST)
def test_a_lesson_on_the_host(name):
    runtime = installed(*ON_HOST[name])
    Path("bin").mkdir()
    Path("bin", runtime.name).symlink_to(runtime)
    follow(list(steps_in(PAGES[name])))


@pytest.mark.host
def test_counts_and_words_are_compared_and_times_are_not():
    shown = "...\n  200  1.5 ms  12.0%  check (inexact: ...)\n"
    assert agrees(shown, "title\n\n200 31 ns 7.25% check (inexact: why)\n")
    for printed in ("201 1 ms 1% check (inexact: why)", "200 1 ms 1% other (inexact: why)",
                    "200 1 ms 1% check", "200 1 ms 1% check (inexact: why)\nwarning", ""):
        assert not agrees(shown, printed)


@pytest.mark.host
def test_each_message_in_troubleshooting_is_one_that_the_tool_has():
    source = "".join(path.read_text() for path in TOP.glob("tools/perf/util/nee/**/*.[ch]*"))
    literals = "\n".join(re.findall(r'^(?!\s*/?[/*]).*?"(.*)"', re.sub(r'"\n\s*"', "", source),
                                    re.MULTILINE))
    messages = re.findall(r"^``(.*)``$", PAGES["troubleshooting"].read_text(), re.MULTILINE)
    parts = [part.strip(" :;,'") for message in messages
             for part in re.split(r"\b(?:N|PID|NAME|FILE|ADDRESS)\b|\.\.\.", message)]
    assert len(messages) > 30
    assert [part for part in parts if part not in literals] == []


@pytest.mark.host
def test_the_man_page_has_each_subcommand_option_and_row_of_doctor():
    subcommands = re.findall(r"^ +([a-z]+)  +\S", perf("nee", "-h", status=None).stdout, re.M)
    assert {"stat", "doctor"} <= set(subcommands)
    assert [name for name in subcommands if f"'perf nee {name}'" not in MAN_PAGE] == []
    for subcommand in subcommands[:subcommands.index("report")]:  # the rest are perf's own
        usage = perf("nee", subcommand, "-h", status=None)
        options = re.findall(r"^ +(?:-\w, )?(--[\w-]+)", usage.stdout + usage.stderr, re.M)
        assert options and [option for option in options if option not in MAN_PAGE] == []
    rows = [row["name"] for row in json_lines(perf("nee", "doctor", "--json").stdout)]
    section = MAN_PAGE.partition("\nDOCTOR\n")[2]
    assert re.findall(r"^([a-z-]+)::$", section, re.M)[:len(rows)] == rows
