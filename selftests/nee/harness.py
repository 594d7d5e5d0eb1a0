# SPDX-License-Identifier: GPL-2.0
"""Where the test programs are, and how to run them and perf."""

import re
import subprocess
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
PROGRAMS = BUILD / "selftests/nee"
IMAGES = BUILD / "examples/loader"
LOADER = IMAGES / "loader"
NODE = BUILD / "examples/node/run"
TIMEOUT = 300
TOOL_FAILED = 125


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


class Workload:
    """A program that prints "READY PID ..." and then waits for a line of input."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid
        self.ready = process.stdout.readline().split()
        assert self.ready[:1] == ["READY"], self.ready

    def drive(self, line=""):
        """The "-p PID -- CMD" that sends it a line, and ends on printing its answer."""
        script = 'exec </proc/$1/fd/1; echo "$2" >/proc/$1/fd/0; read -r answer && echo "$answer"'
        return ["-p", self.pid, "--", "sh", "-c", script, "sh", self.pid, line]

    def ask(self, line=""):
        """Sends it a line and returns its answer."""
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def finish(self):
        """Ends its input, checks that it exits cleanly and returns the rest of its output."""
        output = self.process.communicate(timeout=TIMEOUT)[0]
        assert self.process.returncode == 0
        return output
