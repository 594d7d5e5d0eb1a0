# SPDX-License-Identifier: GPL-2.0
"""Profiles of a JVM that puts new classes in the memory of old ones while the tool is stopped."""

import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import TIMEOUT
from java import each_jdk, java
from recordings import CLOCK, DWARF, stock
from runtimes import installed

pytestmark = pytest.mark.host
INTERPRETED = ("-Xint",)
# With so small a cache, JDK 17 sweeps it often.
COMPILED = ("-Xbatch", "-XX:ReservedCodeCacheSize=4m", "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=dontinline,Replacing*::*")
each_tier = pytest.mark.parametrize("tier", [INTERPRETED, COMPILED],
                                    ids=["interpreted", "compiled"])


@contextmanager
def stopped(tool):
    """perf record is another process, and goes on sampling."""
    tool.send_signal(signal.SIGSTOP)
    yield
    tool.send_signal(signal.SIGCONT)
    # Time to read the samples while the last copy is still there.
    time.sleep(0.3)


def start_recording(spawn, jvm):
    tool = spawn("perf", "nee", "record", "-N", *CLOCK, *DWARF, "-m", "32M", "-p", jvm.pid, "--",
                 "sh", "-c", "echo; read -r line")
    assert tool.stdout.readline()
    return tool


def check_names(tool, *named):
    """No sample has another copy than its thread's, and these copies have their own."""
    tool.communicate("\n", timeout=TIMEOUT)
    assert tool.returncode == 0
    seen = Counter((sample.split()[0], name)
                   for sample in stock("script", "-F", "comm,ip,sym").split("\n\n")
                   for name in set(re.findall(r"Replacing\$(Copy\d+)", sample)))
    assert {pair: count for pair, count in seen.items() if pair[0] != pair[1]} == {}
    assert all(seen[name, name] > 10 for name in named), seen


def replace_behind_its_back(spawn, jvm):
    tool = start_recording(spawn, jvm)
    jvm.ask("Copy1000")
    # The same class is back before the tool looks again.
    with stopped(tool):
        jvm.ask("Copy2000 Copy1000")
    # It never sees the first of these.
    with stopped(tool):
        jvm.ask("Copy3000 Copy4000")
    # It sees each before and after one collection.
    with stopped(tool):
        jvm.ask("Copy5000")
    jvm.ask("Copy6000")
    # It cannot look again.
    with stopped(tool):
        jvm.ask("Copy7000")
        jvm.finish()
    check_names(tool, "Copy1000", "Copy6000")


@each_jdk
@each_tier
def test_a_sample_never_has_the_name_of_another_class_in_its_memory(version, tier, workload, spawn):
    replace_behind_its_back(spawn, workload(*java(version, *tier, "Replacing")))


@pytest.mark.slow
@each_jdk
@pytest.mark.parametrize("collector", ["Serial", "Parallel", "G1", "Z", "Shenandoah"])
def test_every_collectors_unloading_is_noticed(version, collector, workload, spawn):
    command = java(version, f"-XX:+Use{collector}GC", *INTERPRETED, "Replacing")
    replace_behind_its_back(spawn, workload(*command))


@each_tier
def test_a_stripped_jvms_unloading_is_noticed(tier, workload, spawn):
    home, copy = installed("java", "17").resolve().parents[1], Path("jdk").resolve()
    subprocess.run(["cp", "-rs", home, copy], check=True, timeout=TIMEOUT)
    # The JVM finds its home from where these really are.
    for name in ("bin/java", "lib/libjli.so", "lib/server/libjvm.so"):
        (copy / name).unlink()
        shutil.copy(home / name, copy / name)
    subprocess.run(["strip", copy / "lib/server/libjvm.so"], check=True, timeout=TIMEOUT)
    jvm = workload(copy / "bin/java", *java("17", *tier, "Replacing")[1:])
    assert str(copy / "lib/server/libjvm.so") in Path(f"/proc/{jvm.pid}/maps").read_text()
    replace_behind_its_back(spawn, jvm)
