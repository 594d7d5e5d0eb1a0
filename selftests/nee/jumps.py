# SPDX-License-Identifier: GPL-2.0
"""What the tests of jump probes share."""

import re
import subprocess
from pathlib import Path

from backends import JUMPED
from harness import TIMEOUT

JUMP = ("--backend", "jump")
METERED = ("-e", "elwfp:metered")
TEXT = ("--fetch", "s=%si:string")
CLEAN = "pristine, 0 mappings\n"
MMAP, FUTEX, GETTID, PROCESS_VM_READV = 9, 202, 186, 310


def offset_of(symbol):
    symbols = subprocess.check_output(["nm", JUMPED], text=True)
    return int(re.search(rf"(\w+) \w {symbol}$", symbols, re.M)[1], 16)


def instruction_offsets(program, function):
    """From the function's start, as objdump has them."""
    listing = subprocess.check_output(
        ["objdump", "--no-show-raw-insn", f"--disassemble={function}", program], text=True)
    addresses = [int(address, 16) for address in re.findall(r"^ +(\w+):\t", listing, re.M)]
    return [address - addresses[0] for address in addresses]


def code_of(pid, symbol):
    maps = Path(f"/proc/{pid}/maps").read_text()
    return int(re.search(rf"^(\w+)-.*/{JUMPED.name}$", maps, re.M)[1], 16) + offset_of(symbol)


def attach(spawn, target, *arguments):
    """Starts a run of perf nee stat that lasts until it is sent a line."""
    tool = spawn("perf", "nee", "stat", "-x,", *arguments, "-p", target.pid, "--", "sh", "-c",
                 "echo armed; read a", stderr=subprocess.PIPE)
    assert tool.stdout.readline() == "armed\n", tool.stderr.read()
    return tool


def result_of(tool):
    return tool.communicate("\n", timeout=TIMEOUT)[1]
