# SPDX-License-Identifier: GPL-2.0
"""The programs of selftests/java, and what their tests share."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT
from runtimes import installed, versions

SOURCES = BUILD.parent / "selftests/java"
# None of these bears on how code is compiled.
SMALL = ["-Xmx32m", "-XX:-UsePerfData", "-cp", BUILD / "selftests/java"]
each_jdk = pytest.mark.parametrize("version", versions("17", "21", "25"))


def java(version, *arguments):
    return [installed("java", version), *SMALL, *arguments]


def own_counts(output):
    """What Tiers.java prints."""
    found = {name: int(calls) for name, calls in re.findall(r"([\w.$]+)=(\d+)", output)}
    assert len(found) == 10, output
    return found


def libjvm_of(pid):
    """Its path, and where it is loaded."""
    line = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                if line.endswith("/libjvm.so"))
    return Path(line.split()[-1]), int(line.split("-")[0], 16)


def overwrite(pid, address, data):
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(address)
        memory.write(data)


def pretend_version(pid, number):
    """Changes the major version that a running JVM gives to debuggers."""
    path, base = libjvm_of(pid)
    symbols = subprocess.check_output(["nm", path], text=True, timeout=TIMEOUT)
    offset = re.search(r"^(\w+) . _ZN19Abstract_VM_Version17_vm_major_versionE$", symbols, re.M)[1]
    overwrite(pid, base + int(offset, 16), number.to_bytes(4, "little"))


def hide_field(pid, name):
    """Takes a field out of a running JVM's description of itself."""
    path, base = libjvm_of(pid)
    overwrite(pid, base + path.read_bytes().index(name.encode() + b"\0"), b"X")
