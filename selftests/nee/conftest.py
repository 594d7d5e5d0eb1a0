# SPDX-License-Identifier: GPL-2.0
"""Fixtures for the end-to-end tests, which drive the perf on PATH."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import backends
from harness import NOBODY, PUPPET, Puppet, Workload


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Keeps what perf writes, its build-id cache included, out of the checkout and of $HOME."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    # No test may ask the user's servers for debug files.
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(autouse=True)
def no_perf_map_left():
    """Pids come round again, and perf nee warns of a map that an earlier process left."""
    before = set(Path("/tmp").glob("perf-*.map"))
    yield
    for path in set(Path("/tmp").glob("perf-*.map")) - before:
        ended = not Path("/proc", path.stem.removeprefix("perf-")).exists()
        with contextlib.suppress(FileNotFoundError):
            if ended and path.lstat().st_uid == os.geteuid():
                path.unlink()


@pytest.fixture(autouse=True, scope="session")
def patient_perf(tmp_path_factory):
    """A stock perf gives addr2line a second, in which it may not even start in a busy guest."""
    config = tmp_path_factory.mktemp("config") / "perfconfig"
    config.write_text("[core]\naddr2line-timeout = 60000\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PERF_CONFIG", str(config))
        yield


@pytest.fixture
def as_nobody():
    """Options that run perf as another user: a copy, since the checkout may be closed to them."""
    with tempfile.TemporaryDirectory() as public:
        Path(public).chmod(0o755)
        copy = shutil.copy(shutil.which("perf"), public)
        yield {"executable": copy, "cwd": public, "env": {}, **NOBODY}


@pytest.fixture
def backend(request):
    """For backends.on()."""
    return backends.option(request.param)


@pytest.fixture
def spawn():
    """Like subprocess.Popen, with text pipes; the process does not outlive the test."""
    started = []

    def start(*command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([str(word) for word in command], **{**pipes, **options}))
        return started[-1]

    yield start
    for process in started:
        process.kill()
    # One may be the tracer of another, which cannot be collected until that has died.
    for process in started:
        process.wait()
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()


@pytest.fixture
def workload(spawn):
    """Starts a program and returns it as a Workload, once it has printed READY."""
    return lambda *command, **options: Workload(spawn(*command, **options))


@pytest.fixture
def puppet(spawn):
    """A running puppet.c, whose perf map is removed afterwards."""
    running = Puppet(spawn(PUPPET))
    yield running
    running.perf_map.unlink(missing_ok=True)
