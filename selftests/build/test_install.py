# SPDX-License-Identifier: GPL-2.0
"""make install and make deb. Nothing is installed on this machine."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from main_job import check_main_job, run

DISTRIBUTIONS_PERF = Path("/usr/bin/perf")


def isolated(tmp_path, prefix):
    """Options for a process that knows of nothing but what is under the prefix."""
    (tmp_path / "home").mkdir()
    return {"cwd": tmp_path / "home",
            "env": {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(tmp_path / "home")}}


@pytest.fixture
def prefix(top, tmp_path):
    run(top / "scripts/install", tmp_path / "stage dir", "/opt/nee")
    return tmp_path / "stage dir/opt/nee"


def test_installed_tool_does_the_main_job(top, prefix, tmp_path):
    assert os.listdir(prefix / "bin") == ["perf-nee"]
    assert (prefix / "share/man/man1/perf-nee.1").is_file()
    check_main_job(["perf-nee"], top / "build/examples/loader", **isolated(tmp_path, prefix))


@pytest.mark.parametrize("typed, offered", [
    ("perf-nee r", {"record", "report"}),
    ("perf-nee record --fla", {"--flamegraph"}),
    ("perf-nee record -- ls --fla", set()),
])
def test_completion(prefix, tmp_path, typed, offered):
    script = '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _perf_nee; echo "${COMPREPLY[*]}"'
    assert set(run("bash", "-c", script, prefix / "share/bash-completion/completions/perf-nee",
                   *typed.split(), **isolated(tmp_path, prefix)).split()) == offered


def test_relative_prefix_is_refused(top, tmp_path):
    result = subprocess.run([top / "scripts/install", "", "opt"], cwd=tmp_path, text=True,
                            capture_output=True)
    assert (result.returncode, result.stderr) == (1, "error: PREFIX=opt is not an absolute path\n")


@pytest.mark.slow
def test_a_clone_and_its_package_outlive_the_checkout_and_the_cache(top, tmp_path):
    clone, cache, examples = tmp_path / "clone", tmp_path / "cache", tmp_path / "examples"
    run("git", "clone", "--quiet", f"file://{top}", clone)
    variables = os.environ | {"PERF_NEE_CACHE": str(cache)}
    assert "agree" in run("make", "demo-host", cwd=clone, env=variables)
    run("make", "install", "deb", f"DESTDIR={tmp_path}/made", "PREFIX=/usr", cwd=clone,
        env=variables)
    assert not list(cache.glob("*/kernel*"))
    [package] = [shutil.copy(deb, tmp_path) for deb in clone.glob("build/deb/*.deb")]
    shutil.copytree(clone / "build/examples/loader", examples)
    shutil.rmtree(clone)
    shutil.rmtree(cache)

    check_main_job(["perf-nee"], examples, **isolated(tmp_path / "made", tmp_path / "made/usr"))

    root = tmp_path / "unpacked"
    run("dpkg-deb", "--extract", package, root)
    ours = {"/" + str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}
    assert not ours & set(run("dpkg-query", "--listfiles", "linux-perf").splitlines())
    assert "Inst perf-nee" in run("apt-get", "install", "--simulate", package)
    check_main_job([DISTRIBUTIONS_PERF, "nee"], examples, **isolated(root, root / "usr"))
