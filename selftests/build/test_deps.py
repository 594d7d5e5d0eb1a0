# SPDX-License-Identifier: GPL-2.0
import subprocess
from pathlib import Path

import pytest


def listed(top, *purposes):
    return subprocess.check_output([top / "scripts/deps", "--list", *purposes], text=True).split()


def test_building_needs_no_test_or_lint_package(top):
    assert "chromium" in listed(top, "test") and "sparse" in listed(top, "lint")
    assert not {"chromium", "sparse"} & set(listed(top, "build"))


def test_own_linux_needs_no_source_package(top, monkeypatch):
    monkeypatch.setenv("LINUX", "")
    with_source = set(listed(top, "build"))
    monkeypatch.setenv("LINUX", "linux")
    assert with_source - set(listed(top, "build")) == {"linux-source-6.12"}


@pytest.mark.slow
def test_packages_install_together_on_an_empty_system(top, tmp_path):
    """Needs the lists that apt-get update fetches."""
    (tmp_path / "status").touch()
    packages = listed(top, "build", "test", "lint")
    plan = subprocess.check_output(
        ["apt-get", "install", "--simulate", "--no-install-recommends",
         "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=",
         "-o", f"Dir::State::status={tmp_path}/status", *packages], text=True)
    assert set(packages) <= {line.split()[1] for line in plan.splitlines()
                             if line.startswith("Inst ")}


@pytest.fixture
def without_apt(top, tmp_path, monkeypatch):
    """Runs scripts/deps perf where there is every command but apt-get and those named."""
    def run(*absent):
        for command in Path("/usr/bin").iterdir():
            if command.name not in ["apt-get", *absent]:
                (tmp_path / command.name).symlink_to(command)
        return subprocess.run([top / "scripts/deps", "perf"], capture_output=True, text=True)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("LINUX", "linux")
    return run


def test_a_system_without_apt_that_has_everything_builds(without_apt):
    result = without_apt()
    assert (result.returncode, result.stderr) == (0, "")


def test_a_system_without_apt_is_told_all_that_it_lacks(without_apt, tmp_path):
    (tmp_path / "gcc").write_text('#!/bin/sh\nexec /usr/bin/gcc -nostdinc "$@"\n')
    (tmp_path / "gcc").chmod(0o755)
    result = without_apt("gcc", "flex")
    lacks = [line.strip() for line in result.stderr.splitlines()[1:]]
    assert result.returncode == 1
    assert [line for line in lacks if "command" in line] == ["the command flex"]
    assert "the development files of libdw (elfutils/libdw.h)" in lacks
    assert "the development files of Capstone (capstone/capstone.h)" in lacks
