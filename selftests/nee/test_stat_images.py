# SPDX-License-Identifier: GPL-2.0
"""--image: ELF files that a program loads by itself."""

import os
import re
import subprocess
import time

import pytest

from harness import IMAGES, LOADER, TIMEOUT, TOOL_FAILED, count, own_count, refusal

IMAGE = IMAGES / "image.so"
PROBE = ["-e", "elwfp:checksum"]
SHORT = ["--calls", 50, "--work", 1]


@pytest.mark.parametrize("name, way", [
    ("image.so", "wx"), ("image-lld.so", "wx"), ("image-exec", "wx"), ("image-lld.so", "memfd"),
])
def test_launched_image_is_counted_from_its_first_call(name, way):
    image = IMAGES / name
    run = count(*PROBE, "--image", image, "--", LOADER, *SHORT, "--map", way, "--threads", 2, image)
    assert run.counts == [own_count(run.stdout)] == [100]
    assert run.stderr == ""


@pytest.mark.parametrize("name, way, spelling", [
    ("image.so", "rwx", ""), ("image-exec", "memfd", ""), ("image-exec", "wx", "@{:#x}"),
    ("image-lld.so", "wx", "@{:X}"),
])
def test_attached_image(workload, name, way, spelling):
    loader = workload(LOADER, *SHORT, "--map", way, "--wait", IMAGES / name)
    image = f"{IMAGES / name}{spelling.format(int(loader.ready[2], 16))}"
    run = count(*PROBE, "--image", image, *loader.drive())
    assert (run.counts, run.stderr) == ([50], "")


def test_images_that_take_turns_at_one_address():
    other = IMAGES / "image-fp.so"
    run = count("-e", "elwfp:checksum@image.so,elwfp:checksum@image-fp.so,elwfp:checksum",
                "--image", IMAGE, "--image", other, "--", LOADER, *SHORT, "--fork", IMAGE, other,
                IMAGE)
    assert run.counts == [100, 50, 150]


def test_second_mapping_of_a_file_is_counted(puppet):
    puppet.ask("map-twin")
    run = count("-e", "elwfp:hot", *puppet.drive("call hot 2; call twin 30"))
    assert run.counts == [32]


def test_image_written_into_executable_memory_reports_the_gap(spawn):
    run = spawn("perf", "nee", "stat", "-x,", "--backend", "lwfp", *PROBE, "--image", IMAGE, "--",
                LOADER, *SHORT, "--map", "rwx", "--wait", IMAGE, stderr=subprocess.PIPE)
    _, pid, base = run.stdout.readline().split()
    [linked] = re.findall(r"(\w+) \w checksum$", subprocess.getoutput(f"nm {IMAGE}"), re.M)
    with open(f"/proc/{pid}/mem", "rb") as memory:
        deadline = time.monotonic() + TIMEOUT
        while os.pread(memory.fileno(), 1, int(base, 16) + int(linked, 16)) != b"\xcc":
            assert time.monotonic() < deadline
            time.sleep(0.01)
    output, report = run.communicate(timeout=TIMEOUT)
    assert report.startswith(f"{own_count(output)},,elwfp:checksum,")
    assert "calls in that gap were missed" in report


def test_wrong_image_is_refused(workload):
    loader = workload(LOADER, *SHORT, "--wait", IMAGE)
    base = int(loader.ready[2], 16)
    wrong = IMAGES / "image-fp.so"
    for image, reason in [(wrong, ""), (f"{wrong}@{base:#x}", "they differ at"),
                          (f"{IMAGE}@{base + 0x10000:#x}", "would not be executable")]:
        line = refusal("stat", *PROBE, "--image", image, "-p", loader.pid)
        assert "is not the code in memory" in line and reason in line
    assert own_count(loader.finish()) == 50


def test_wrong_image_fails_a_launched_run_at_its_end():
    run = count(*PROBE, "--image", IMAGES / "image-fp.so", "--", LOADER, *SHORT, IMAGE,
                status=TOOL_FAILED)
    assert (run.counts, own_count(run.stdout)) == ([None], 50)
    assert len(run.stderr.splitlines()) == 1 and "is not the code in memory" in run.stderr


def test_image_in_shared_memory_is_refused_by_lwfp(workload):
    loader = workload(LOADER, *SHORT, "--map", "shared", "--wait", IMAGE)
    assert "shared mapping" in refusal("stat", "--backend", "lwfp", *PROBE, "--image", IMAGE,
                                       "-p", loader.pid)
    assert own_count(loader.finish()) == 50
