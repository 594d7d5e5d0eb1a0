# SPDX-License-Identifier: GPL-2.0
"""perf nee usdt agrees with readelf, and names what is wrong with a note."""

import random
import re
import struct
import subprocess
from pathlib import Path

import pytest

from harness import LOADER, TOOL_FAILED, perf, refusal
from usdt import FIXTURES, JAVA, LIBRARY, POSTGRES, PYTHON, SERVER, SHAPES, listed

pytestmark = pytest.mark.host
NOTE = re.compile(r"Provider: (.*)\n +Name: (.*)\n +Location: (\w+), Base: \w+, Semaphore: (\w+)\n"
                  r" +Arguments: ?(.*)")
# Where a note's fields are, from its start
LENGTH, TYPE, SITE, BASE, SEMAPHORE, PROVIDER = 4, 8, 20, 28, 36, 44


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def notes_offset(path):
    return int(re.search(r"\.note\.stapsdt +NOTE +\w+ (\w+)", output_of("readelf", "-SW", path))[1],
               16)


def patched(path, changes):
    """A copy of the file, with bytes replaced at offsets from the start of its first note."""
    content, start = bytearray(path.read_bytes()), notes_offset(path)
    for offset, replacement in changes.items():
        content[start + offset:start + offset + len(replacement)] = replacement
    Path("patched").write_bytes(content)
    return "patched"


def word(value):
    return struct.pack("<Q", value)


def problems(path, pattern):
    return [argument["problem"] for site in listed(path, pattern) for argument in site["args"]]


@pytest.mark.parametrize("path", [
    PYTHON, POSTGRES / "postgres", JAVA / "lib/server/libjvm.so",
    Path("/usr/lib/x86_64-linux-gnu/libstdc++.so.6")], ids=lambda path: path.name)
def test_real_files_are_listed_as_by_readelf_and_every_argument_can_be_read(path):
    expected = [(provider, name, int(site, 16), int(semaphore, 16), arguments) for
                provider, name, site, semaphore, arguments in
                NOTE.findall(output_of("readelf", "-n", path))]
    sites = listed(path)
    assert expected and sorted(expected) == sorted(
        (site["provider"], site["name"], int(site["address"], 16),
         int(site["semaphore"] or "0", 16), " ".join(each["operand"] for each in site["args"]))
        for site in sites)
    assert not any(each["problem"] for site in sites for each in site["args"])


def test_the_text_shows_events_types_and_what_cannot_be_read():
    lines = perf("nee", "usdt", SHAPES, "unreadable").stdout.splitlines()
    assert lines[0] == f"file {SHAPES}"
    assert re.fullmatch(r"  usdt:shape:unreadable at 0x\w+", lines[1])
    assert lines[3].split() == ["arg2", "u64", "8@%rax"]
    assert "cannot be read: the file has no symbol absent" in lines[4] and len(lines) == 7


@pytest.mark.parametrize("pattern", [
    "python:gc__start", "usdt:python:gc__start", "sdt_python:gc__start", "gc-start", "GC__START",
    "c__sta", "gc__s*", "*:gc__[r-t]*"])
def test_a_pattern_is_an_event_or_part_of_one(pattern):
    assert [site["name"] for site in listed(PYTHON, pattern)] == ["gc__start"]


def test_a_process_is_listed_at_its_own_addresses(workload):
    target = workload(SERVER)
    target.ask(f"open={LIBRARY}")
    maps = Path(f"/proc/{target.pid}/maps").read_text().splitlines()
    sites = listed("-p", target.pid)
    assert sorted(site["image"] for site in sites) == [str(LIBRARY), str(SERVER)]
    for site in sites:
        base = next(int(line.split("-")[0], 16) for line in maps if line.endswith(site["image"]))
        linked, = listed(site["image"])
        for key in "address", "semaphore":
            assert int(site[key], 16) == base + int(linked[key], 16)
        assert (site["semaphore_count"], linked["semaphore_count"]) == (0, None)


def test_a_loaded_image_is_listed_once_it_is_named(workload):
    image = FIXTURES / "image.so"
    target = workload(LOADER, "--wait", image)
    assert "--image" in perf("nee", "usdt", "-p", target.pid).stderr
    site, = listed("-p", target.pid, "--image", image)
    assert site["environment"] == "image"
    linked, = listed(image)
    assert int(site["address"], 16) == int(target.ready[2], 16) + int(linked["address"], 16)


def test_prelinking_moves_the_site_and_the_semaphore_alike():
    site, base, semaphore = struct.unpack_from("<3Q", LIBRARY.read_bytes(),
                                               notes_offset(LIBRARY) + SITE)
    stale = {SITE: b"".join(word(address + 0x30000) for address in (site, base, semaphore))}
    moved, = listed(patched(LIBRARY, stale))
    assert (moved["address"], moved["semaphore"]) == (hex(site), hex(semaphore))


@pytest.mark.parametrize("changes, cause", [
    ({LENGTH: struct.pack("<I", 1 << 20)}, "runs past the end"),
    ({LENGTH: struct.pack("<I", 16)}, "too short for its three addresses"),
    ({LENGTH: struct.pack("<I", 32)}, "ends inside its name"),
    ({TYPE: b"\x02"}, "not a stapsdt note of version 3"),
    ({PROVIDER: b"\0"}, "provider or name is empty"),
    ({SITE: word(0xdead0000)}, "the site of test:guarded, 0xdead0000, is not in the file's code"),
    ({SITE: word(0x1000)}, "the site of test:guarded, 0x1000, is not a nop"),
    ({SEMAPHORE: word(0x1000)}, "the semaphore of test:guarded, 0x1000, is not"),
])
def test_a_broken_note_names_its_place_and_cause(changes, cause):
    line = refusal("usdt", patched(LIBRARY, changes))
    assert "patched: the note at .note.stapsdt+0x0 is broken" in line and cause in line


def test_a_broken_note_costs_the_others_nothing():
    result = perf("nee", "usdt", "--json", patched(SHAPES, {SITE: word(1)}))
    assert len(result.stdout.splitlines()) == len(listed(SHAPES)) - 1
    assert len(result.stderr.splitlines()) == 1 and "+0x0 is broken" in result.stderr


def test_damage_to_the_notes_never_crashes_the_tool():
    chance = random.Random(4)
    for _ in range(40):
        changes = {chance.randrange(1200): bytes([chance.randrange(256)]) for _ in range(12)}
        result = perf("nee", "usdt", patched(SHAPES, changes), status=None)
        assert result.returncode in (0, TOOL_FAILED), changes


def test_a_name_stays_text():
    path = patched(LIBRARY, {PROVIDER: b'\x1b"\n\\'})
    assert listed(path)[0]["provider"] == '\x1b"\n\\'
    assert '  usdt:\\x1b"\\x0a\\:guarded at' in perf("nee", "usdt", path).stdout


def test_what_stripping_took_is_explained_or_found_in_the_debug_file():
    output_of("objcopy", "--only-keep-debug", SHAPES, "shapes.debug")
    output_of("objcopy", "--strip-debug", "--keep-file-symbols", SHAPES, "no-dwarf")
    assert set(problems("no-dwarf", "shape:twin")) == {
        None, "several symbols are called twin; build with -g to tell them apart"}
    output_of("objcopy", "--strip-all", SHAPES, "no-symbols")
    assert all("stripped" in problem for problem in problems("no-symbols", "shape:twin"))
    output_of("objcopy", "--remove-section", ".note.stapsdt", "no-symbols", "no-notes")
    assert "stripped of its USDT notes" in refusal("usdt", "no-notes")

    Path("shapes.debug").rename("kept.debug")
    output_of("objcopy", "--add-gnu-debuglink", "kept.debug", "no-notes", "linked")
    assert [{**site, "image": ""} for site in listed("linked")] == [
        {**site, "image": ""} for site in listed(SHAPES)]


def build(*flags):
    Path("small.c").write_text("""#include <sys/sdt.h>
        void unused(int x) { STAP_PROBE1(small, dead, x); }
        int main(int argc, char **argv) { STAP_PROBE3(small, live, argv[1], 1.5, argc); }""")
    output_of(*flags, "-O2", "-o", "small", "small.c")
    return "small"


def test_a_note_whose_function_was_discarded_is_left_out_in_silence():
    path = build("gcc", "-fuse-ld=lld", "-ffunction-sections", "-Wl,--gc-sections")
    result = perf("nee", "usdt", path)
    assert "small:live" in result.stdout and "dead" not in result.stdout and not result.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_flags_that_a_problem_names_cure_it(compiler):
    before, problem, after = problems(build(compiler), "live")
    assert (before, after) == (None, None)
    flags = problem.split("build with ")[1].split()
    assert problems(build(compiler, *flags), "live") == [None] * 3
    assert [problem.split("; ")[1] for problem in problems(build(compiler, "-masm=intel"), "live")
            ] == ["build without -masm=intel"] * 3


def test_bad_input_is_refused():
    Path("short").write_bytes(LIBRARY.read_bytes()[:-3000])
    assert "truncated" in refusal("usdt", "short")
    assert "not an ELF file" in refusal("usdt", __file__)
    assert "No such file" in refusal("usdt", "absent")
    assert "-p PID or a FILE" in refusal("usdt")
    assert "no USDT probe matches 'absent'" in refusal("usdt", LIBRARY, "absent")
    result = perf("nee", "usdt", LOADER)
    assert not result.stdout and "has no USDT probes" in result.stderr
