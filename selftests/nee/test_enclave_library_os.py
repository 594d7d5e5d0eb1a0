# SPDX-License-Identifier: GPL-2.0
"""What a library OS loads into its enclave is found with no --image, as under Gramine."""

import re

import pytest

from enclaves import FIXTURES, LIBRARY_OS, needs_sgx, plain_samples
from harness import count, json_lines, own_count, perf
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
