# SPDX-License-Identifier: GPL-2.0
"""Code that a perf map names."""

import os
from pathlib import Path

import pytest

from harness import NODE, PUPPET, count, own_count, refusal


@pytest.mark.parametrize("name", ["score", "collatz"])
def test_node_function_is_counted_exactly(workload, name):
    node = workload(NODE, f"{name}.js", 30011, "--wait")
    run = count("-e", f"elwfp:{name}", *node.drive())
    assert run.counts == [own_count(run.stdout)] == [30011]
    assert "inexact" not in run.rows[0]
    node.finish()


def test_every_live_version_is_summed_and_the_closest_fit_wins(puppet):
    puppet.perf_map.write_text(f"{puppet.data:x} 8 _Z4workl\n"
                               f"{puppet.slot(0):x} 8 _Z4workd\n"
                               f"{puppet.slot(1):x} 8 _Z4worki\n"
                               f"{puppet.slot(2):x} 8 hot\n")
    run = count("-e", "elwfp:work,elwfp:_Z4worki,elwfp:hot,elwfp:hot@perf-map",
                *puppet.drive("call 0 1; call 1 20; call 2 300; call hot 4000"))
    assert run.counts == [21, 20, 4300, 300]


def test_v8s_code_is_left_alone_where_its_heap_cannot_be_read(puppet):
    puppet.perf_map.write_text(f"{puppet.slot(0):x} 8 JS:*work a.js:1:1\n")
    assert "V8 may have freed it" in refusal("stat", "-e", "elwfp:work", "-p", puppet.pid)


def test_map_as_people_write_it(puppet):
    puppet.perf_map.write_bytes(f"\ufeff0X{puppet.slot(0):016X}\t0x8\tf\r\n\r\nhalf a name\n"
                                f" {puppet.slot(1):x}  8  f".encode())
    assert count("-e", "elwfp:f", *puppet.drive("call 0 1; call 1 20")).counts == [21]


def test_later_line_wins_and_dead_code_is_left_alone(puppet):
    puppet.perf_map.write_text(f"{puppet.slot(0) + 2:x} 8 old\n{puppet.slot(0):x} 8 new\n"
                               f"{puppet.slot(1):x} 8 old\n")
    run = count("-e", "elwfp:old", *puppet.drive(
        "call 0 100; call 1 5; publish 1 newer; until-clean 1; call 1 100"))
    assert (run.counts, run.stderr) == ([5], "")


def test_map_that_is_opened_for_each_line_is_counted_from_the_first_call():
    run = count("-e", "elwfp:late", "--", PUPPET, "publish 3 late", "call 3 40", "fork 3 2")
    assert (run.counts, run.stderr) == ([42], "")


def test_code_listed_before_it_is_executable_is_counted_from_its_first_call():
    run = count("-e", "elwfp:trace", "--", PUPPET, "compile trace 40", "compile trace 2")
    assert (run.counts, run.stderr) == ([42], "")


def test_listed_code_is_also_counted_in_a_second_mapping_of_its_file(puppet):
    puppet.ask("map-twin; publish hot Builtin:Push")
    assert count("-e", "elwfp:Push", *puppet.drive("call hot 2; call twin 30")).counts == [32]


def test_overwritten_site_is_reported(puppet):
    orders = ["publish 0 f", "until-armed 0", "call 0 4", "overwrite 0", "call 0 100"]
    for target in (["--", PUPPET, *orders], ["--wait", *puppet.drive(";".join(orders))]):
        run = count("-e", "elwfp:f", *target)
        assert run.counts == [4] and "1 site was overwritten" in run.stderr


def test_bytecode_is_explained(puppet):
    puppet.perf_map.write_text(f"{puppet.data:x} 8 JS:~cold a.js:1:1\n")
    assert "only bytecode" in refusal("stat", "-e", "elwfp:cold", "-p", puppet.pid)


@pytest.mark.parametrize("cause", ["symbolic link", "not a regular file", "another user", "older"])
def test_map_that_cannot_be_trusted_is_ignored(puppet, cause):
    real = Path("map").resolve() if cause == "symbolic link" else puppet.perf_map
    if cause == "not a regular file":
        os.mkfifo(real)
    else:
        real.write_text(f"{puppet.slot(0):x} 8 generated\n")
    if cause == "symbolic link":
        puppet.perf_map.symlink_to(real)
    elif cause == "another user":
        os.chown(real, 1234, 1234)
    elif cause == "older":
        os.utime(real, (0, 0))
    assert cause in refusal("stat", "-e", "elwfp:generated", "-p", puppet.pid)
