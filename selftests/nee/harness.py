# SPDX-License-Identifier: GPL-2.0
"""Where the test programs are, and how to run them and perf."""

import csv
import json
import re
import subprocess
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
PROGRAMS = BUILD / "selftests/nee"
PUPPET = PROGRAMS / "puppet"
SHAPES = PROGRAMS / "libshapes.so"
IMAGES = BUILD / "examples/loader"
LOADER = IMAGES / "loader"
NODE = BUILD / "examples/node/run"
TIMEOUT = 300
TOOL_FAILED = 125
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def perf(*arguments, status=0, **options):
    """Runs perf and checks its exit status, unless that is None."""
    result = subprocess.run(["perf", *map(str, arguments)], capture_output=True, text=True,
                            timeout=TIMEOUT, **options)
    assert status is None or result.returncode == status, result.stderr
    return result


def refusal(*arguments, **options):
    """Runs perf nee, which must fail with one line, and returns that line."""
    lines = perf("nee", *arguments, status=TOOL_FAILED, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]


def own_count(output):
    """The sum of a program's "NAME: N calls" lines."""
    counts = re.findall(r": (\d+) calls$", output, re.MULTILINE)
    assert counts, output
    return sum(map(int, counts))


def count(*arguments, status=0, **options):
    """Runs perf nee stat. The result also has .counts, with None where there is no count,
    and .inexact, which says of each row whether it is marked."""
    result = perf("nee", "stat", "-x,", "-o", "counts.csv", *arguments, status=status, **options)
    result.rows = list(csv.reader(Path("counts.csv").read_text().splitlines()[2:]))
    result.counts = [int(row[0]) if row[0].isdigit() else None for row in result.rows]
    result.inexact = ["inexact" in row for row in result.rows]
    return result


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


class Workload:
    """A program that prints "READY PID ..." and then waits for a line of input."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.ready = process.stdout.readline().split()
        assert self.ready[:1] == ["READY"], self.ready

    def drive(self, line="", first=""):
        """The "-p PID -- CMD" that runs `first`, sends it a line and prints its answer."""
        script = 'exec </proc/$1/fd/1; echo "$2" >/proc/$1/fd/0; read -r answer && echo "$answer"'
        return ["-p", self.pid, "--", "sh", "-c", first + script, "sh", self.pid, line]

    def ask(self, line=""):
        """Sends it a line and returns its answer."""
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def finish(self):
        """Ends its input, checks that it exits cleanly and returns the rest of its output."""
        output = self.process.communicate(timeout=TIMEOUT)[0]
        assert self.process.returncode == 0
        return output


class Puppet(Workload):
    """puppet.c, with the addresses of hot() and of its three pages of generated code."""

    def __init__(self, process):
        super().__init__(process)
        self.hot, self.arena, self.shared, self.data = (int(word, 16) for word in self.ready[2:])
        self.perf_map = Path(f"/tmp/perf-{self.pid}.map")

    def slot(self, index):
        return self.arena + 64 * index

    def assert_unharmed(self):
        assert self.ask("until-clean hot; call hot 3; call 0 3") == "puppet: 6 calls\n"
