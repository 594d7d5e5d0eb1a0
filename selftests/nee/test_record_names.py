# SPDX-License-Identifier: GPL-2.0
"""Names that perf cannot find by itself are in the recording, for an unmodified perf."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import perf
from recordings import (CLOCK, DWARF, PROFILES, STACKS, STACKS_FP, profile, samples, spinning,
                        stacks_to_main)

pytestmark = pytest.mark.host


def hottest():
    return Counter(stack[0] for _, stack in samples()).most_common(1)[0][0]


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def stripped():
    """./program, whose symbols and DWARF are in ./debuginfo, where nothing looks."""
    run("objcopy", "--only-keep-debug", STACKS, "debuginfo")
    run("objcopy", "--strip-all", STACKS, "program")


def test_stripped_go():
    profile("--", PROFILES / "stripped-go")
    assert hottest() == "main.spin"


def test_rust_v0_though_the_cache_has_the_mangled_names():
    perf("buildid-cache", "--add", PROFILES / "rust-v0")
    perf("nee", "record", *CLOCK, *DWARF, "--", PROFILES / "rust-v0")
    shutil.rmtree("perf.data.code")
    assert hottest() == "spin::mill::grind"
    assert "spin::mill::turn (inlined)" in perf("script", "-F", "ip,sym").stdout


def test_gnu_debugdata(stripped):
    run("objcopy", "--strip-debug", "debuginfo", "symbols")
    run("xz", "symbols")
    run("objcopy", "--add-section", ".gnu_debugdata=symbols.xz", "program")
    profile(*DWARF, "--", "./program", "inlined")
    assert stacks_to_main(spinning()) == {("spin", "work", "holder", "main")}


def test_debuginfod(stripped, monkeypatch):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", "program"))[1]
    os.renames("debuginfo", f"server/buildid/{build_id}/debuginfo")
    with monkeypatch.context() as patch:
        patch.setenv("DEBUGINFOD_URLS", Path("server").resolve().as_uri())
        patch.setenv("DEBUGINFOD_CACHE_PATH", str(Path("cache").resolve()))
        profile(*DWARF, "--", "./program", "inlined")
    shutil.rmtree("server")
    shutil.rmtree("cache")
    assert stacks_to_main(spinning()) == {("spin", "work", "holder", "main")}
    assert "inner (inlined)" in perf("script", "-F", "ip,sym").stdout


def test_text_that_is_swapped_for_an_anonymous_copy():
    profile(*DWARF, "--", STACKS, "copied")
    assert hottest() == "spin"
    assert stacks_to_main(spinning()) == {("spin", "work", "main")}


@pytest.mark.parametrize("padding", [0, 40 << 20], ids=["copied", "too large to copy"])
@pytest.mark.parametrize("successor", ["/bin/true", STACKS_FP], ids=["shorter", "similar"])
def test_a_program_that_is_overwritten_after_it_ran(padding, successor):
    shutil.copy(STACKS, "program")
    os.truncate("program", STACKS.stat().st_size + padding)
    profile(*DWARF, "--", "sh", "-c", './program descend 1; cp "$0" program; ./program roomy',
            successor)
    wanted = {("spin", "work", "descend", "descend", "main")}
    if successor == STACKS_FP:
        wanted.add(("spin", "work", "roomy", "main"))
    assert stacks_to_main(spinning()) == wanted
    [stored] = Path("perf.data.code").glob("*/program")
    assert padding or stored.read_bytes() == STACKS.read_bytes()


@pytest.mark.parametrize("call_graph", ["dwarf", "fp"])
def test_our_perf_finds_inlined_functions_without_addr2line(call_graph):
    profile("--call-graph", call_graph, "--", STACKS_FP, "inlined")
    ours = perf("script", "-F", "ip,sym,srcline", "--symbols", "spin",
                executable=shutil.which("perf"), env={"PATH": "/nonexistent"}).stdout
    source = (Path(__file__).parents[1] / "profiles/stacks.c").read_text().splitlines()
    frames = re.findall(r"[0-9a-f]+ (\w+)\n +stacks\.c:(\d+)( \(inlined\))?", ours)
    assert [name for name, _, _ in frames[:6]] == ["spin", "work", "inner", "outer", "holder",
                                                   "main"]
    assert [bool(inlined) for _, _, inlined in frames[1:5]] == [False, True, True, False]
    assert source[int(frames[1][1]) - 1].strip() == "spin();"
    assert "after" not in ours and not any("inner" in stack for _, stack in samples())
