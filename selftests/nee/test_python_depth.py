# SPDX-License-Identifier: GPL-2.0
"""Trampolines take C stack, yet a launched Python computes what it does alone, however deep."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, perf
from recordings import profile, samples
from runtimes import SOURCES, calls, count_calls, installed

pytestmark = [pytest.mark.host, pytest.mark.slow]
DEEP = SOURCES / "deep.py"
TOO_DEEP = "nested too deeply"


@pytest.fixture(params=["3.12", "3.13", "3.14"])
def python(request):
    return installed("python3", request.param)


@pytest.fixture(params=["3.12", "3.13"])
def python_with_c_limit(request):
    return installed("python3", request.param)


def alone(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, timeout=TIMEOUT,
                                   **options)


def counted(*command, names=("descend",), **options):
    run = count_calls(names, "--", *command, **options)
    assert run.stdout == alone(*command, **options)
    assert all(line.startswith("perf nee: ") for line in run.stderr.splitlines())
    return run


@pytest.mark.parametrize("way", ["plain", "threads", "small_stacks", "fork", "deep_fork", "child",
                                 "own_trampolines", "endless"])
def test_deep_recursion_runs_and_is_marked(python, way):
    assert TOO_DEEP in counted(python, DEEP, way, 50000).why["descend"]


def test_generators_nest_as_deeply(python):
    assert TOO_DEEP in counted(python, DEEP, "generators", 12000).why["descend"]


def test_a_raised_limit_alone_changes_nothing(python):
    for way in "plain", "threads":
        run = counted(python, DEEP, way, 1500)
        assert (run.counts, run.why) == (calls(run.stdout), {})
    run = counted(python, DEEP, "fork", 1500)
    assert (run.counts, run.why) == ({"descend": 1501}, {})


def test_native_functions_stay_exact(python):
    run = counted(python, DEEP, "plain", 50000, names=["descend", "Py_RunMain"])
    assert run.counts["Py_RunMain"] == 1 and list(run.why) == ["descend"]


@pytest.mark.parametrize("way, depth", [("then_c", 900), ("then_c", 50000),
                                        ("endless_through_c", 0)])
def test_the_c_recursion_limit_is_as_alone(python_with_c_limit, way, depth):
    counted(python_with_c_limit, DEEP, way, depth)


@pytest.mark.parametrize("options", ["-I", "-E", "-S", "-IS", "-Xdev"])
def test_under_any_option(python, options):
    assert TOO_DEEP in counted(python, options, DEEP, "plain", 50000).why["descend"]


def test_in_a_venv_with_its_own_sitecustomize(python):
    alone(python, "-m", "venv", "--without-pip", "venv")
    (next(Path("venv/lib").glob("*/site-packages")) / "sitecustomize.py").write_text(
        "def greet():\n    print('customised')\ngreet()\n")
    run = counted("venv/bin/python", DEEP, "plain", 50000, names=["descend", "greet"])
    assert run.stdout.startswith("customised") and run.counts["greet"] == 1


def test_in_a_container_that_has_no_proc(python):
    Path("inside").mkdir()
    script = ('mount --bind "$0" inside && mount -t tmpfs none /proc && '
              'exec inside/bin/python3 "$@"')
    command = ["unshare", "--mount", "sh", "-c", script, python.parents[1], DEEP, "plain"]
    run = counted(*command, 1500)
    assert (run.counts, run.why) == ({"descend": 1501}, {})
    assert TOO_DEEP in counted(*command, 50000).why["descend"]


@pytest.mark.parametrize("variable", ["LANG=C.UTF-8", "LD_PRELOAD=libm.so.6"])
def test_the_program_sees_none_of_it(python, variable):
    before = set(Path("/tmp").glob("perf-nee-*.python.so"))
    run = counted("env", "-i", variable, python, DEEP, "settings", 0)
    assert (run.counts, run.why) == ({"descend": 1}, {})
    assert set(Path("/tmp").glob("perf-nee-*.python.so")) <= before


def test_traced(python):
    command = [python, DEEP, "plain", 50000]
    run = perf("nee", "trace", "-o", os.devnull, "-e", "elwfp:descend", "--", *command)
    assert run.stdout == alone(*command) and TOO_DEEP in run.stderr


def innermost_python_frames():
    return [next((frame.split(":")[2] for frame in stack if frame.startswith("py::")), None)
            for _, stack in samples("--max-stack", "4096")]


def test_a_recording_names_the_deep_part_and_what_follows_it(python):
    for way, most in ("spin", "[too deep for names]"), ("then_spin", "spin"):
        command = [python, DEEP, way, 20000]
        run = profile("-g", "--", *command)
        assert run.stdout == alone(*command) and TOO_DEEP in run.stderr
        frames = innermost_python_frames()
        assert frames.count(most) > len(frames) / 2
