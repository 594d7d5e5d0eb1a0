# SPDX-License-Identifier: GPL-2.0
"""Profiles of a JVM that is given no flags for them, as an unmodified perf reads them."""

import re

import pytest

from java import SOURCES, each_jdk, java, pretend_version
from recordings import DWARF, TRUNCATED, profile, record, samples, stock
from runtimes import installed

pytestmark = pytest.mark.host
DEEP = ("--max-stack", "4096")
TO_MAIN = ("Stacks.leaf", "Stacks.inlined", "Stacks.compiled", "Stacks.interpreted", "Stacks.main")


def plain(frame):
    """Stacks.leaf for "int Stacks.leaf(int)"."""
    match = re.fullmatch(r"\S+ (\S+)\(.*\)( \(inlined\))?", frame)
    return match[1] if match else frame


def stacks():
    return [tuple(map(plain, stack)) for _, stack in samples(*DEEP) if stack]


def is_whole(stack):
    """A thread starts in the C library, whose innermost functions may have no symbols."""
    return stack[-1] != TRUNCATED and any(re.match("JavaMain|thread_native_entry", frame)
                                          for frame in stack[-6:])


def check_stacks():
    found = [stack for stack in stacks() if "Stacks.interpreted" in stack]
    compiled = [stack for stack in found if "Stacks.compiled" in stack]
    native = [stack for stack in found if "deflate" in stack]
    assert len(compiled) > 20 and len(native) > 5
    # The rest are in leaf()'s callers.
    assert sum(stack[:5] == TO_MAIN for stack in compiled) > 0.9 * len(compiled)
    assert all(";".join(TO_MAIN[2:]) in ";".join(stack) for stack in compiled)
    for stack in native:
        assert re.search(r";deflate;.*;java\.util\.zip\.Deflater\.deflateBytesBytes;.*"
                         r";Stacks\.squeeze;Stacks\.interpreted;Stacks\.main;",
                         ";" + ";".join(stack)), stack
    assert all(map(is_whole, found))
    return found


@each_jdk
def test_launched_stacks_go_through_every_kind_of_frame_and_have_lines(version):
    profile(*DWARF, "--", *java(version, "-Xbatch", "Stacks"), input="\n")
    tight = [stack[0] for stack in check_stacks() if "Stacks.aroundTight" in stack]
    assert tight.count("Stacks.tight") > 0.8 * len(tight) > 0
    source = (SOURCES / "Stacks.java").read_text().splitlines()
    wanted = [number for mark in ("LEAF", "INLINED", "COMPILED", "INTERPRETED", "MAIN")
              for number, line in enumerate(source, 1) if line.endswith("// " + mark)]
    lines = [[int(line) for line in re.findall(r"Stacks\.java:(\d+)", sample)]
             for sample in stock("script", "-F", "ip,sym,srcline").split("\n\n")
             if "Stacks.leaf" in sample and "Stacks.interpreted" in sample]
    assert lines.count(wanted) > 0.8 * len(lines) > 0


@each_jdk
def test_attached_stacks_are_as_whole(version, workload):
    running = workload(*java(version, "-Xbatch", "Stacks"))
    run = profile(*DWARF, *running.drive())
    check_stacks()
    assert "-XX:+DebugNonSafepoints" in run.stderr
    running.finish()


@each_jdk
def test_inlined_code_is_placed_by_its_checks_where_only_safepoints_have_records(version):
    profile(*DWARF, "--no-runtime-flags", "--", *java(version, "-Xbatch", "Lookups"))
    found = [stack[0] for stack in stacks() if "Lookups.walk" in stack]
    # It has eight of the nine loads, and a sample is of the instruction after a load.
    assert found.count("Lookups.far") > 0.6 * len(found) > 0
    assert found.count("Lookups.near") < 0.3 * len(found)


@each_jdk
def test_a_callers_own_code_is_not_given_to_the_inlined_method_with_the_next_check(version):
    profile(*DWARF, "--no-runtime-flags", "--", *java(version, "-Xbatch", "Lookups", "stir"))
    found = [stack[0] for stack in stacks() if "Lookups.stir" in stack]
    # With -XX:+DebugNonSafepoints, near() has about 6%.
    assert found.count("Lookups.stir") > 0.9 * len(found) > 0


@each_jdk
def test_an_intrinsic_that_pushes_a_register_has_its_callers(version):
    profile(*DWARF, "--", *java(version, "-Xbatch", "Lookups", "compare"))
    found = [stack for stack in stacks() if "Lookups.compare" in stack]
    assert sum(map(is_whole, found)) > 0.98 * len(found) > 0


@each_jdk
def test_nearly_all_of_javacs_stacks_reach_the_root(version):
    javac = installed("java", version).with_name("javac")
    profile(*DWARF, "--", javac, "-d", ".", *SOURCES.glob("*.java"))
    found = [stack for stack in stacks() if any("com.sun.tools.javac" in each for each in stack)]
    assert len(found) > 100
    assert sum(map(is_whole, found)) >= 0.95 * len(found)
    assert all("com.sun.tools.javac.Main.main" in stack or "<clinit>" in "".join(stack)
               for stack in found if is_whole(stack))


@each_jdk
def test_code_that_is_unloaded_never_gives_its_name_to_what_follows(version):
    right, named = {(0, "even"), (1, "odd")}, set()
    # A copy lives for milliseconds, so in one recording all of a kind may be unnamed.
    for _ in range(5):
        profile(*DWARF, "--", *java(version, "Unloading", 80))
        named |= {(int(match[1]) % 2, match[2]) for stack in stacks()
                  if (match := re.search(r"Copy(\d+)\.applyAsInt;.*Unloading\.(even|odd);",
                                         ";".join(stack)))}
        if named >= right:
            break
    assert named == right


@each_jdk
def test_a_probes_samples_have_the_callers_in_every_tier(version):
    record("-e", "elwfp:Tiers.looping,elwfp:Tiers$Late.negate", *DWARF, "--",
           *java(version, "-Xbatch", "Tiers"))
    found = [stack[:3] for stack in stacks()]
    assert found.count(("Tiers.looping", "Tiers.run", "Tiers.main")) == 5
    assert found.count(("Tiers$Late.negate", "Tiers.turning", "Tiers.main")) == 300


def test_a_hit_just_before_the_exit_has_its_callers():
    for _ in range(3):
        record("-e", "elwfp:Hasty.last", *DWARF, "--", *java("17", "Hasty"))
        assert [stack[:3] for stack in stacks()] == [("Hasty.last", "Hasty.leave", "Hasty.main")]


def test_the_frames_of_an_unknown_version_are_not_guessed_at(workload):
    running = workload(*java("17", "-Xbatch", "Stacks"))
    pretend_version(running.pid, 19)
    run = profile(*DWARF, *running.drive())
    assert re.search(r"stacks cannot be walked: the layout of HotSpot \d+\.\S+ is not known",
                     run.stderr)
    found = [stack for stack in stacks() if stack[0].startswith("Stacks.")]
    assert len(found) > 20 and not any("Stacks.main" in stack for stack in found)
    running.finish()
