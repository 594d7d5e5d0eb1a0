# SPDX-License-Identifier: GPL-2.0
"""The commands and the output that a page of the manual shows.

A :: block, or a fence marked sh or console, holds commands. Where it has "$ " prompts, the other
lines are output. Templates and output alone go in a code-block or another fence.
"""

import re
from collections import namedtuple
from textwrap import dedent

from harness import BUILD

TOP = BUILD.parent
MANUAL = TOP / "Documentation/tools/perf-nee"
BLOCK = {".md": r"^```(?:sh|console)\n((?:.*\n)*?)```",
         ".rst": r"^(?!\.\. )( *)(?:\S.*)?::\n\n((?:\1 +\S.*\n|\n)+)"}
# What differs between runs. Any other number is a count, and must be the same.
UNSTABLE = re.compile(r"""
    [~+-]?[\d.]+\ ?(?:[num]?s|msec|seconds|[kKM]B)\b  # a time or a size
  | [+-]?\d+\.\d+%?                                   # a measure or a share
  | \b\d+/\d+\b | (?<=program\ )\d+                   # ids
  | \b0x[0-9a-f]{6,}                                  # an address
  | \d+(?=\ samples)
  | (?<=baseline|attached)\ +\d+\ +\d+                # bench's percentiles
  | (?<=JS:)[~^+*]                                    # a tier
""", re.VERBOSE)
# These come and go with the machine's load: a bar of a histogram, a word on rough times.
PASSING = re.compile(r".*\|#* *\|$|\(inexact: its times are rough[^;()]*\)|, which is within noise")

Step = namedtuple("Step", "command output")  # the output is None in a block with no prompts


def steps_in(page):
    for block in re.finditer(BLOCK[page.suffix], page.read_text(), re.MULTILINE):
        text = dedent(block[block.lastindex]).replace("\\\n", "")
        if not text.startswith("$ "):
            yield from (Step(line, None) for line in text.splitlines() if line)
            continue
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            yield Step(*step.strip("\n").partition("\n")[::2])


def stable_lines(text):
    lines = (" ".join(UNSTABLE.sub("#", PASSING.sub("", line)).split())
             for line in text.splitlines())
    return [line for line in lines if line]


def agrees(shown, printed):
    """Whether the output is what is shown, where "..." is some lines or the part of one."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in stable_lines(shown))
    return bool(re.fullmatch(pattern, "".join(line + "\n" for line in stable_lines(printed))))
