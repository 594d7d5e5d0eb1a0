# SPDX-License-Identifier: GPL-2.0
"""A full disk or a signal, at any point of perf nee record, leaves a readable file."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import IMAGES, LOADER, TIMEOUT, TOOL_FAILED, own_count, refusal
from recordings import (CHECKSUM, DWARF, OUT_TO_MAIN, Sample, loading, record, samples,
                        stacks_to_main)

IMAGE = IMAGES / "image.so"
HIT = Sample("elwfp:checksum", ("checksum",))
FULL = "No space left on device"
PAGE = 4096
# A jump's samples are not in perf record's own file.
TRAPPING = ("--backend", "lwfp", *CHECKSUM)


@pytest.fixture(autouse=True)
def earlier(in_scratch_folder):
    Path("perf.data").write_text("earlier")


@pytest.fixture
def small_disk(earlier, tmp_path):
    """Moves to a file system that has only the earlier file. Returns a way to size it."""
    subprocess.run(["mount", "-t", "tmpfs", "small", tmp_path], check=True)
    os.chdir(tmp_path)
    Path("perf.data").write_text("earlier")
    yield lambda pages: subprocess.run(["mount", "-o", f"remount,size={pages * PAGE}", tmp_path],
                                       check=True)
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def assert_only_the_earlier_and(*others):
    assert sorted(set(os.listdir()) - {"perf.data.code"}) == ["perf.data", *others]
    assert Path("perf.data").read_text() == "earlier"


def test_the_disk_fills_while_recording(small_disk):
    small_disk(256)
    result = record(*CHECKSUM, *DWARF, *loading("image.so", "--calls", 400), status=TOOL_FAILED)
    line = result.stderr.splitlines()[-1]
    assert FULL in line and "kept as perf.data.partial" in line
    assert_only_the_earlier_and("perf.data.partial")
    kept = samples("-i", "perf.data.partial")
    assert len(kept) > 80 and stacks_to_main(kept) == {OUT_TO_MAIN}


def test_the_disk_fills_while_finishing(small_disk):
    # A sample is 80 to 130 bytes, so there is room for one copy of them and not for two.
    small_disk(4000 * 150 // PAGE)
    line = refusal("record", "-N", *TRAPPING, *loading("image.so", "--calls", 4000))
    assert FULL in line and "kept as perf.data.raw" in line
    assert_only_the_earlier_and("perf.data.raw")
    assert len(samples("-i", "perf.data.raw")) == 4000


@pytest.mark.slow
def test_the_disk_fills_at_every_page(small_disk):
    for pages in range(1, 64):
        small_disk(pages)
        result = record(*TRAPPING, *loading("image.so", "--calls", 50), status=None)
        if result.returncode == 0:
            assert samples() == [HIT] * 50
            assert Path("perf.data.old").read_text() == "earlier"
            if "warning" not in result.stderr:
                return
            assert FULL in result.stderr
            os.rename("perf.data.old", "perf.data")
        else:
            line = result.stderr.splitlines()[-1]
            assert result.returncode == TOOL_FAILED and FULL in line, (pages, line)
            if "perf.data.raw" in line:
                assert len(samples("-i", "perf.data.raw")) == 50 or "perf record failed" in line
                os.unlink("perf.data.raw")
        assert_only_the_earlier_and()
        subprocess.run(["rm", "-rf", "perf.data.code"], check=True)
    pytest.fail("no disk was large enough")


def test_a_probe_loses_no_sample_in_a_series(spawn):
    tool = spawn("perf", "nee", "record", "--switch-output", *CHECKSUM, "--image", IMAGE,
                 "--", LOADER, "--wait", "--calls", 50, IMAGE, IMAGE, stderr=subprocess.PIPE)
    print(file=tool.stdin, flush=True)
    before = "".join(tool.stdout.readline() for _ in range(3))
    tool.send_signal(signal.SIGUSR2)
    assert "(50 samples)" in tool.stderr.readline()
    assert own_count(before + tool.communicate(timeout=TIMEOUT)[0]) == 100
    assert [samples("-i", path) for path in Path().glob("perf.data.*[0-9]")] == [[HIT] * 50] * 2
    assert Path("perf.data").read_text() == "earlier"


def signal_until_it_ends(recorder, number):
    """As a terminal does, to the whole process group."""
    deadline = time.monotonic() + TIMEOUT
    while recorder.poll() is None:
        assert time.monotonic() < deadline
        os.killpg(recorder.pid, number)
        time.sleep(0.005)


@pytest.mark.parametrize("number", [signal.SIGINT,
                                    pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_repeated_signals_cost_no_sample(spawn, number):
    recorder = spawn("perf", "nee", "record", "-N", *CHECKSUM, "--image", IMAGE,
                     "--", LOADER, "--wait", "--calls", 500, IMAGE, IMAGE,
                     stderr=subprocess.DEVNULL, start_new_session=True)
    print(file=recorder.stdin, flush=True)
    lines = [recorder.stdout.readline() for _ in range(3)]
    signal_until_it_ends(recorder, number)
    assert recorder.returncode > 0
    assert samples() == [HIT] * own_count(lines[1])
    assert sorted(os.listdir()) == ["perf.data", "perf.data.code", "perf.data.old"]


@pytest.mark.slow
def test_ctrl_c_from_any_moment_on(spawn, tmp_path_factory):
    points = 12
    arguments = (*CHECKSUM, *loading("image.so", "--calls", 300))
    start = time.monotonic()
    record("-o", tmp_path_factory.mktemp("timed") / "perf.data", *arguments)
    duration = time.monotonic() - start

    for point in range(1, points + 1):
        recorder = spawn("perf", "nee", "record", "-N", *arguments, stderr=subprocess.DEVNULL,
                         start_new_session=True)
        time.sleep(duration * point / (points + 1))
        signal_until_it_ends(recorder, signal.SIGINT)
        if Path("perf.data.old").exists():
            assert set(samples()) <= {HIT}
            os.rename("perf.data.old", "perf.data")
        if Path("perf.data.partial").exists():
            assert samples("-i", "perf.data.partial")
            os.unlink("perf.data.partial")
        assert_only_the_earlier_and()


@pytest.mark.slow
def test_a_closed_standard_error_costs_no_sample(spawn):
    reader, writer = os.pipe()
    os.close(reader)
    recorder = spawn("perf", "nee", "record", "-N", *CHECKSUM, "-e", "elwfp:absent",
                     *loading("image.so", "--calls", 5), stderr=writer)
    os.close(writer)
    assert recorder.wait(TIMEOUT) == TOOL_FAILED
    assert samples("-i", "perf.data.partial") == [HIT] * 5
