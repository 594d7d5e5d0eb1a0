# SPDX-License-Identifier: GPL-2.0
"""perf nee list and the help, which need no LWFP."""

import os
import subprocess

import pytest

from harness import IMAGES, LOADER, SHAPES, json_lines, perf, refusal

pytestmark = pytest.mark.host


def names(*arguments):
    rows = json_lines(perf("nee", "list", "--json", *arguments).stdout)
    return [row for row in rows if row["type"] == "name"]


def test_file_has_the_functions_that_nm_shows():
    image = IMAGES / "image-exec"
    table = map(str.split, subprocess.check_output(["nm", image], text=True).splitlines())
    functions = {(int(address, 16), name) for address, kind, name in table if kind in "tT"}
    assert {(int(row["address"], 16), row["symbol"]) for row in names(image)} == functions


def test_pattern_is_a_name_a_part_of_one_or_a_glob():
    assert [row["name"] for row in names(SHAPES, "area")] == ["shapes::area"] * 2
    assert "shapes::area(int, int)" in perf("nee", "list", SHAPES, "shapes::a*").stdout
    assert "matches 'volume'" in refusal("list", SHAPES, "volume")


def test_process_shows_files_and_live_generated_code(puppet):
    puppet.perf_map.write_text(f"{puppet.slot(0):x} 8 hot dead\n{puppet.data:x} 8 JS:~hot a:1:1\n"
                               f"{puppet.slot(0):x} 8 JS:*hot a:1:1\n")
    found = {(row["environment"], row["name"], int(row["address"], 16))
             for row in names("-p", puppet.pid, "hot*")}
    assert found == {("file", "hot", puppet.hot), ("file", "hot_alias", puppet.hot),
                     ("perf-map", "hot", puppet.slot(0))}


def test_loaded_image_is_placed(workload):
    image = IMAGES / "image-lld.so"
    loader = workload(LOADER, "--wait", image)
    [linked], [loaded] = names(image, "tokenize"), names("-p", loader.pid, "--image", image,
                                                         "tokenize")
    assert int(loaded["address"], 16) == int(loader.ready[2], 16) + int(linked["address"], 16)


def test_names_stay_text(puppet):
    puppet.perf_map.write_bytes(b"%x 8 odd\x1b[2J\"\xff\n" % puppet.slot(0))
    assert r'odd\x1b[2J"\xff' in perf("nee", "list", "-p", puppet.pid, "odd*").stdout
    assert names("-p", puppet.pid, "odd*")[0]["symbol"] == 'odd\x1b[2J"\ufffd'


@pytest.mark.parametrize("words", [["nee", "--help"], ["help", "nee"]])
def test_manual(words):
    assert "elwfp:" in perf(*words, env={**os.environ, "MANPAGER": "cat"}).stdout


def test_help_names_the_subcommands_and_options():
    assert " nee " in perf("help").stdout
    assert "stat" in perf("nee", "-h").stdout
    usage = perf("nee", "stat", "-h", status=None)
    assert "--image <file[@addr]>" in usage.stdout + usage.stderr
