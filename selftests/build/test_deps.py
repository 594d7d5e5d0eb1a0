# SPDX-License-Identifier: GPL-2.0
import subprocess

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
