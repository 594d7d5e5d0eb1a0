# SPDX-License-Identifier: GPL-2.0
"""Makes recordings with our perf, and reads them with an unmodified one."""

import os
import re
import subprocess
from collections import namedtuple

from harness import BUILD, IMAGES, LOADER, PROGRAMS, TIMEOUT, perf

STOCK_PERF = PROGRAMS / "stock/perf"
STOCK_CONFIG = BUILD.parent / "selftests/nee/stock.perfconfig"
NAMED_CODE = PROGRAMS / "named_code"
PROFILES = BUILD / "selftests/profiles"
STACKS = PROFILES / "stacks"
STACKS_FP = PROFILES / "stacks-fp"
TRUNCATED = "[truncated]"
CLOCK = ("-e", "cpu-clock:u", "-F", 1000)
DWARF = ("--call-graph", "dwarf")
CHECKSUM = ("-e", "elwfp:checksum")
IN_IMAGE = ("checksum", "parse", "serve", "image_main")
OUT_TO_MAIN = (*IN_IMAGE, "call_image", "run", "main")
ODD_NAMES = ("gen</script><script>document.title='taken'</script>", "gen<!--<script>",
             "gen <img src=x> &amp; \"é\" \\ ]]> @GRAPH@", 'gen=1+1 a,"b"')

# The stack is a tuple of function names, innermost first.
Sample = namedtuple("Sample", "event stack")


def record(*arguments, **options):
    """Leaves the build-id cache out, so that a reader has only what is beside the file."""
    return perf("nee", "record", "-N", *arguments, **options)


def profile(*arguments, **options):
    return record(*CLOCK, *arguments, **options)


def loading(image, *options):
    """The arguments that launch the loader on an image."""
    return ["--image", IMAGES / image, "--", LOADER, *options, IMAGES / image]


def generating(*names):
    """The arguments that launch a program whose time goes to generated functions of these names."""
    # Even at 5 GHz, the first lasts for several of the tool's polls.
    return ["--", NAMED_CODE, 2_000_000, *names]


def stock(*arguments):
    result = subprocess.run([STOCK_PERF, *arguments], capture_output=True, text=True,
                            timeout=TIMEOUT, env={**os.environ, "PERF_CONFIG": STOCK_CONFIG})
    assert result.returncode == 0, result.stderr
    return result.stdout


def samples(*options):
    """The frames that were recorded. perf 7.3 would add inlined ones from DWARF; 6.12 does not."""
    found = []
    for line in stock("script", "--no-inline", "-F", "event,ip,sym", *options).splitlines():
        if line.startswith("\t"):
            name = line.split(maxsplit=1)[1]
            found[-1] = found[-1]._replace(stack=(*found[-1].stack, name))
        elif line:
            event, name = re.fullmatch(r" *(.*?): +(?:[0-9a-f]+ (.*))?", line).groups()
            found.append(Sample(event, (name,) if name else ()))
    return found


def spinning(function="spin"):
    """The samples in a function that has most of the time, with stacks of any depth."""
    found = [sample for sample in samples("--max-stack", "4096") if sample.stack[0] == function]
    assert len(found) > 10
    return found


def stacks_to_main(found):
    """The distinct stacks, less what the C library has beneath main."""
    return {stack[:stack.index("main") + 1] if "main" in stack else stack for _, stack in found}
