# SPDX-License-Identifier: GPL-2.0
"""How a NAME finds its code, and which hits a filter keeps."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PUPPET, SHAPES, count, refusal


def count_each(expected, *target):
    run = count("-e", ",".join(expected), *target)
    assert dict(zip((row[2] for row in run.rows), run.counts)) == expected
    return run


def test_cxx_names():
    count_each({
        "elwfp:_ZN6shapes4areaEi": 10,
        "elwfp:shapes::area": 20,
        'elwfp:"shapes::area(int, int)"': 10,
        "elwfp:shapes::scale": 20,
        "elwfp:shapes::scale<long>": 10,
        'elwfp:"shapes::operator+"': 10,
        "elwfp:shapes::*@libshapes": 50,
    }, "--", PUPPET, f"dlopen {SHAPES} 10")


def test_aliases_images_offsets_and_versions():
    count_each({
        "elwfp:hot*@puppet": 10,
        f"elwfp:hot@{PUPPET}": 10,
        "elwfp:hot+5": 10,
        "ELWFP:hot@puppet+0X7": 10,
        'elwfp:"sem_init@GLIBC_2.34"': 1,
    }, "--", PUPPET, "call hot 10")


def test_filters():
    second = [5 - i for i in range(100)]
    expected = {
        "di == 3": 1,
        "di >= 10 && (di & 8) != 0": sum(i >= 10 and i & 8 != 0 for i in range(100)),
        "si:s32 < 0": sum(value < 0 for value in second),
        "esi < 3": sum(0 <= value < 3 for value in second),
        "%RDI + 1 * 2 == 0x10 || !di": 2,
    }
    options = [word for text in expected for word in ("-e", "elwfp:hot", "--filter", text)]
    assert count(*options, "--", PUPPET, "call hot 100").counts == list(expected.values())


def test_a_glob_in_one_library(puppet):
    assert count("-e", "elwfp:strt[o]k@libc", *puppet.drive()).counts == [3]


def strip_puppet(*options):
    subprocess.run(["objcopy", *options, PUPPET, "whole"], check=True)
    subprocess.run(["objcopy", "--only-keep-debug", "whole", "puppet.debug"], check=True)
    subprocess.run(["objcopy", "--strip-all", "--add-gnu-debuglink=puppet.debug", "whole",
                    "stripped"], check=True)
    return Path("stripped").resolve()


@pytest.mark.parametrize("options", [[], ["--remove-section=.note.gnu.build-id"]])
def test_debug_link_is_followed_only_to_the_right_file(workload, options):
    stripped = strip_puppet(*options)
    assert count("-e", "elwfp:hot", "--", stripped, "call hot 5").counts == [5]

    shutil.copy(SHAPES, "puppet.debug")
    assert "no code has" in refusal("stat", "-e", "elwfp:exercise", "-p", workload(stripped).pid)


def test_debug_file_is_found_by_build_id_in_the_targets_root(workload):
    stripped = strip_puppet()
    notes = subprocess.check_output(["readelf", "-n", stripped], text=True)
    head, tail = re.search(r"Build ID: (..)(\w+)", notes).groups()
    folder = Path("root/usr/lib/debug/.build-id", head)
    folder.mkdir(parents=True)
    Path("puppet.debug").rename(folder / f"{tail}.debug")

    jailed = workload(stripped)
    jailed.ask("chroot root")
    stripped.unlink()
    assert count("-e", "elwfp:hot", *jailed.drive("call hot 5")).counts == [5]
