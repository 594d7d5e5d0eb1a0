# SPDX-License-Identifier: GPL-2.0
"""make dist and scripts/deps, in minimal trees of Debian 12, 13 and unstable."""
import json
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from main_job import CALLS, check_main_job, run

pytestmark = pytest.mark.slow

GLIBC_OF = {"bookworm": "2.36", "trixie": "2.41", "sid": "2.41"}


@pytest.fixture(scope="module")
def inside(top, tmp_path_factory):
    """Gives the words that run a command in a suite's tree, with the current folder as /mnt."""
    if os.geteuid():
        pytest.skip("debootstrap needs root")
    roots = tmp_path_factory.mktemp("debian")
    yield lambda suite: [top / "scripts/in-debian", suite, roots / suite]
    shutil.rmtree(roots)


@pytest.fixture(scope="module")
def archive(top):
    return Path(run(top / "scripts/dist").strip())


@pytest.fixture
def unpacked(top, archive, inside, suite, tmp_path):
    """The words for perf nee, unpacked with the tree's own tar and then moved."""
    if platform.libc_ver()[1] > GLIBC_OF[suite]:
        pytest.skip("an archive for Debian 12 must be made on Debian 12")
    shutil.copytree(top / "build/examples/loader", tmp_path / "examples")
    shutil.copy(archive, tmp_path / "archive.tar.gz")
    run(*inside(suite), "sh", "-ec",
        "! command -v python3 objdump; tar -xf archive.tar.gz; mv perf-nee-* 'moved here'",
        cwd=tmp_path)
    return [*inside(suite), "moved here/bin/perf-nee"]


def test_the_archive_needs_only_the_glibc_in_its_name(archive, tmp_path):
    run("tar", "-xf", archive, cwd=tmp_path)
    [binary] = tmp_path.glob("*/bin/perf-nee")
    lines = [line.split() for line in run("objdump", "-p", binary).splitlines()]
    assert {words[1] for words in lines if words[:1] == ["NEEDED"]} <= {
        "libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2"}
    assert archive.name.split("-glibc")[1].split("-")[0] <= platform.libc_ver()[1]
    assert list(tmp_path.glob("*/share/doc/perf-nee/licences/libcapstone-dev"))


@pytest.mark.parametrize("suite", GLIBC_OF)
def test_the_archive_does_the_main_job(unpacked, tmp_path):
    check_main_job(unpacked, Path("examples"), cwd=tmp_path)

    target = ["-e", "elwfp:checksum", "--image", "examples/image.so", "--",
              "examples/loader", "--calls", CALLS, "examples/image.so"]
    calls = int(run(*unpacked, "stat", "--latency", "--json", "-o", "times", *target,
                    cwd=tmp_path).split()[-2])
    [row] = map(json.loads, (tmp_path / "times").read_text().splitlines())
    assert float(row["counter-value"]) == calls and row["max_ns"] > 0

    (tmp_path / "count.py").write_text(
        "import json\nnames = []\n"
        "def process_event(event): names.append(event['symbol'])\n"
        "def trace_end(): print(json.dumps(names))\n")
    assert json.loads(run(*unpacked, "script", "-s", "count.py", cwd=tmp_path)) == (
        ["checksum"] * calls)


def test_another_distribution_is_told_what_it_lacks(top, inside):
    result = subprocess.run([*inside("sid"), "scripts/deps", "perf"], cwd=top, text=True,
                            capture_output=True)
    assert result.returncode == 1
    assert "the command gcc" in result.stderr and "libtraceevent" in result.stderr
    assert "installing" not in result.stderr.replace("installing Debian", "")


def test_debian_13_has_the_packages_and_its_linux_takes_the_patches(top, inside, tmp_path):
    run("cp", "-r", *(top / name for name in
                      ["scripts", "patches", "arch", "drivers", "include", "kernel", "tools"]),
        tmp_path)
    run(*inside("trixie"), "bash", "-ec", """
        unset LINUX
        apt-get update
        apt-get install --simulate --no-install-recommends $(scripts/deps --list test bench full)
        apt-get install -y --no-install-recommends linux-source-6.12 patch
        . scripts/lib/common.sh; . scripts/lib/tree.sh; find_base
        for part in kernel perf; do stage_series "$(mktemp -d)" $part; done""", cwd=tmp_path)
