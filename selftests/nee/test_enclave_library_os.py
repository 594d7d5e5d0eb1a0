# SPDX-License-Identifier: GPL-2.0
"""What a library OS loads into its enclave is found with no --image, as under Gramine."""

import re
import subprocess

import pytest

from enclaves import FIXTURES, LIBRARY_OS, needs_sgx, plain_samples
from harness import count, json_lines, own_count, perf, refusal
from recordings import DWARF, record

pytestmark = needs_sgx
WORK = ("-e", "elwfp:work")
IN_PROGRAM = ("run_job", "program_main", "os_main", "foreign_ecall", "enclave_entry")


@pytest.mark.parametrize("size", [pytest.param([], id="small", marks=pytest.mark.slow),
                                  pytest.param(["huge"], id="1TiB")])
def test_a_running_program_is_listed_and_probed(workload, size):
    target = workload(*LIBRARY_OS, *size)
    result = perf("nee", "list", "--json", "-p", target.pid, "work")
    [enclave] = [row for row in json_lines(result.stdout) if row["type"] == "enclave"]
    assert sorted(enclave["images"]) == [
        str(FIXTURES / name) for name in ("os.so", "pal.elf", "program.elf")]
    assert not result.stderr
    assert count(*WORK, "-e", "elwfp:os_spin", *target.drive("9")).counts == [9, 9]


@pytest.mark.parametrize("options, words", [
    pytest.param([], ["huge"], id="1TiB"),
    pytest.param([], ["copy"], id="copied-breakpoints"),
    pytest.param(["--image", FIXTURES / "program.elf"], [], id="image", marks=pytest.mark.slow)])
def test_a_launched_program_is_counted_from_its_first_call_and_through_fork(options, words):
    result = count(*WORK, *options, "--", *LIBRARY_OS, *words, input="3\nfork\n2\n")
    assert result.counts == [own_count(result.stdout)] == [12]
    assert result.inexact == [False] and not result.stderr


def test_transitions_with_a_side_exit_are_the_hosts_own():
    result = count("-e", "enclave:ecalls,enclave:exits", "-e", "elwfp:enclave_entry",
                   "-e", "elwfp:count_exit", *WORK, "--", *LIBRARY_OS, input="20\n1\n")
    entries, exits = map(int, re.search(r"entries=(\d+) exits=(\d+)", result.stdout).groups())
    assert result.counts == [entries, exits, entries, exits, 21] and not any(result.inexact)


def test_a_stack_runs_from_the_library_os_back_to_the_programs():
    result = record("-e", "cpu-clock", "-F", 1000, *DWARF, "--", *LIBRARY_OS, "spin", input="20\n")
    assert "--image" not in result.stderr
    stacks = {stack[:stack.index("enclave_entry") + 1] if "enclave_entry" in stack else stack
              for _, stack in plain_samples() if stack[0] in ("work", "os_spin")}
    assert stacks == {
        ("work", *IN_PROGRAM),
        ("os_spin", "emulate_system_call", "system_call_entry", "ask_the_os", *IN_PROGRAM)}


def test_an_unknown_library_oss_heap_of_a_terabyte_is_searched(workload, tmp_path):
    for name in "os.so", "program.elf":
        (tmp_path / name).symlink_to(FIXTURES / name)
    subprocess.run(["strip", "-o", tmp_path / "pal.elf", FIXTURES / "pal.elf"], check=True)
    target = workload(LIBRARY_OS[0], tmp_path / "pal.elf", "huge")
    image = ("--image", FIXTURES / "program.elf")
    assert count(*WORK, *image, *target.drive("9")).counts == [9]
    assert "may copy it into a child's" in refusal("stat", "--backend", "jump", *WORK, *image,
                                                   "-p", target.pid, "--", "true")


def test_calls_that_are_timed_by_leaving_the_enclave_are_marked():
    result = perf("nee", "stat", "--json", "--latency", *WORK, "--", *LIBRARY_OS, input="20\n")
    [row] = json_lines(result.stderr)
    assert float(row["counter-value"]) == 20 and not row["exact"]
    assert "leaves the enclave" in result.stderr
