# SPDX-License-Identifier: GPL-2.0
"""Enclaves are listed, and their ELF files found: by --image, or from a runtime's list."""

import os
import shutil
from pathlib import Path

import pytest

from enclaves import (CHECK_ACCOUNT, EXAMPLE, EXAMPLE_ELF, HOST, SUBJECT, hosting, loader_counts,
                      needs_sgx)
from harness import TOOL_FAILED, count, json_lines, own_count, perf, refusal

pytestmark = needs_sgx
INNER = ("-e", "elwfp:inner")


def listed(target, *arguments):
    """The enclaves in a process, and the warnings."""
    result = perf("nee", "list", "--json", "-p", target.pid, *arguments, "main")
    return [row for row in json_lines(result.stdout) if row["type"] == "enclave"], result.stderr


def test_list_describes_an_enclave(workload):
    target = workload(EXAMPLE, "-w", "-t", "3")
    [enclave], warnings = listed(target, "--image", EXAMPLE_ELF)
    base, size = int(target.ready[2], 16), enclave.pop("size")
    assert enclave == {"type": "enclave", "base": hex(base), "threads": 3, "mode": "debug",
                       "images": [str(EXAMPLE_ELF)]}
    assert not warnings
    with open(f"/proc/{target.pid}/maps") as maps:
        end = max(int(line.split()[0].split("-")[1], 16) for line in maps if "sgx_enc" in line)
    assert size // 2 < end - base <= size

    text = perf("nee", "list", "-p", target.pid, "--image", EXAMPLE_ELF, "check_account").stdout
    assert text.startswith(f"debug enclave at {base:#x}, {size >> 10} KiB, 3 threads\n"
                           f"  holds {EXAMPLE_ELF}\nenclave {EXAMPLE_ELF} at ")
    assert text.endswith(" check_account\n")


def test_an_unknown_or_wrong_image_is_explained(workload):
    target = workload(EXAMPLE, "-w")
    assert "has no known image; pass its ELF file with --image" in refusal(
        "stat", "-e", "elwfp:check_account", "-p", target.pid)
    assert "is not the code in memory" in refusal(
        "stat", *INNER, "--image", SUBJECT, "-p", target.pid)


def test_an_image_that_differs_in_one_byte_is_refused(workload, tmp_path):
    code = SUBJECT.read_bytes()
    assert code.count(b"\xd9\xeb\xdd\xd8") == 1
    (tmp_path / "near.elf").write_bytes(code.replace(b"\xd9\xeb\xdd\xd8", b"\xd9\xe8\xdd\xd8"))
    target = workload(HOST, **hosting())
    assert "they differ at 0x" in refusal("stat", *INNER, "--image", "near.elf", "-p", target.pid)


def test_code_that_fortanix_overwrites_is_no_difference(workload, tmp_path):
    code = SUBJECT.read_bytes()
    assert code.count(b"outside only") == 1
    (tmp_path / "converted").write_bytes(code.replace(b"outside only", b"\x90" * 12))
    target = workload(HOST, **hosting(ENCLAVE="converted"))
    assert count(*INNER, "--image", SUBJECT, *target.drive("4")).counts == [4]


def test_a_launched_simulation_is_counted_from_its_first_call():
    result = count(*INNER, "--", HOST, "sdk", "simulate", "own-stack", input="5\n", **hosting())
    assert result.counts == [own_count(result.stdout)] == [5] and result.inexact == [False]


def test_a_launched_enclave_is_counted_from_its_first_call():
    result = count(*CHECK_ACCOUNT, "-e", "elwfp:check_account", "--filter", "di < 10",
                   "--", EXAMPLE, "-t", "2", "-n", "3", "-s", "2")
    calls = loader_counts(result.stdout)["calls"]
    assert result.counts == [calls, calls // 10] == [600, 60]
    assert not result.stderr


def test_an_image_among_the_arguments_needs_no_option():
    result = count("-e", "elwfp:audit_batch", "--", EXAMPLE, "-n", "7", EXAMPLE_ELF)
    assert result.counts == [7] and not result.stderr


def test_an_image_is_found_at_an_offset_and_without_its_header():
    result = count(*INNER, "--image", SUBJECT, "--", HOST, "offset", input="5\n", **hosting())
    assert result.counts == [own_count(result.stdout)] == [5]


@pytest.mark.parametrize("words", ["oe loop", "oe-module offset", "sdk wild", "gramine offset loop",
                                   "sdk simulate loop", "gramine simulate"])
def test_a_runtimes_list_names_the_image(workload, words):
    target = workload(HOST, *words.split(), **hosting())
    result = count(*INNER, *target.drive("9"))
    assert result.counts == [own_count(result.stdout)] == [9]
    assert "/no/such/file" in result.stderr if "oe-module" in words else not result.stderr


@pytest.mark.parametrize("runtime", ["oe", "sdk"])
def test_a_simulation_is_listed(workload, runtime):
    target = workload(HOST, runtime, "simulate", **hosting())
    [enclave], _ = listed(target)
    assert (enclave["mode"], enclave["base"], enclave["threads"], enclave["images"]) == (
        "simulation", target.ready[2], 3, [str(SUBJECT)])


@pytest.mark.parametrize("name, cause", [("other", "is not the code in memory"),
                                         ("fifo", "regular"), ("\033[2J", "\\x1b[2J")])
def test_a_list_is_not_believed(workload, tmp_path, name, cause):
    shutil.copy(EXAMPLE_ELF, "other")
    os.mkfifo("fifo")
    [enclave], warnings = listed(workload(HOST, "sdk", **hosting(LISTED=name)))
    assert enclave["images"] == []
    assert cause in warnings and "--image" in warnings


@pytest.mark.parametrize("target, cause", [
    ("secret", "ELF"), (EXAMPLE_ELF, "is not the code in memory"), ("fifo", "not a regular file"),
    ("/dev/zero", "not a regular file"), ("link", "Too many levels"),
    ("/proc/self/exe", "cannot open")], ids=["text", "elf", "fifo", "device", "loop", "magic"])
def test_a_listed_link_to_another_file_shows_nothing_of_it(workload, target, cause):
    Path("secret").write_text("check_account\n" * 100)
    os.mkfifo("fifo")
    os.symlink(target, "link")
    result = perf("nee", "list", "-p", workload(HOST, "sdk", **hosting(LISTED="link")).pid)
    assert cause in result.stderr and "has no known image" in result.stderr
    assert "check_account" not in result.stdout + result.stderr


def test_an_endless_list_is_cut_short_and_costs_no_good_image(workload):
    target = workload(HOST, "sdk", "endless", **hosting())
    [enclave], warnings = listed(target)
    assert enclave["images"] == [str(SUBJECT)]
    assert "too long" in warnings and len(warnings.splitlines()) <= 10
    assert count(*INNER, *target.drive("9")).counts == [9]


def test_a_listed_path_is_opened_inside_the_targets_root(workload, tmp_path):
    (tmp_path / "private").mkdir()
    script = 'mount -t tmpfs none private && cp "$ENCLAVE" private/e.elf && exec "$0" gramine'
    path = str(tmp_path / "private/e.elf")
    if os.geteuid():
        pytest.skip("a mount namespace needs root")
    target = workload("unshare", "-m", "sh", "-c", script, HOST, **hosting(LISTED=path))
    assert not os.path.exists(path)
    assert listed(target)[0][0]["images"] == [path]


def test_an_instruction_that_cannot_be_emulated_is_refused_by_name(workload):
    target = workload(HOST, "sdk", **hosting())
    assert "'fldpi' cannot be emulated in an enclave" in refusal(
        "stat", "--backend", "lwfp", "-e", "elwfp:starts_with_x87", "-p", target.pid)
    assert target.ask("2") == "subject: 2 calls\n"


def test_a_production_enclave_is_refused_with_advice(workload):
    target = workload(EXAMPLE, "-w", "-p")
    assert listed(target)[0][0]["mode"] == "production"
    for event in (CHECK_ACCOUNT, ("-e", "elwfp:check_account"),
                  ("-e", f"elwfp:{int(target.ready[2], 16) + 0x1000:#x}")):
        line = refusal("stat", *event, "-p", target.pid)
        assert "a production enclave" in line and "DEBUG attribute" in line

    result = count(*CHECK_ACCOUNT, "--", EXAMPLE, "-p", "-n", "2", status=TOOL_FAILED)
    assert result.counts == [None] and "a production enclave" in result.stderr
    assert loader_counts(result.stdout)["calls"] == 200
