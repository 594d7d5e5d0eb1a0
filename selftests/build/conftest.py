# SPDX-License-Identifier: GPL-2.0
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def top():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def scripts_in(top, tmp_path):
    """Makes a checkout that holds our scripts and nothing else, not even their patches."""
    def make(name):
        shutil.copytree(top / "scripts", tmp_path / name / "scripts",
                        ignore=shutil.ignore_patterns("*.patch"))
        return tmp_path / name
    return make
