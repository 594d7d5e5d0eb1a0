# SPDX-License-Identifier: GPL-2.0
"""Real runtimes that Debian 12 lacks, followed if they are on PATH."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, TOOL_FAILED, count
from runtimes import SOURCES, calls

pytestmark = pytest.mark.slow
DOTNET_ENV = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_LTTNG": "0"}
PYTHON_PROGRAM = """
made = []
def hot():
    made.append(1)
for _ in range(1000):
    hot()
print(f"hot: {len(made)} calls")
"""


@pytest.fixture
def python312():
    # A version manager's shim can be there without its Python.
    if subprocess.run("python3.12 -V", shell=True, capture_output=True).returncode:
        pytest.skip("there is no python3.12")
    return "python3.12"


@pytest.fixture(scope="module")
def dotnet(tmp_path_factory):
    """The command that runs Probed.cs. The compiler is called by itself, so nothing is fetched."""
    found = shutil.which("dotnet")
    root = Path(found).resolve().parent if found else None
    if not root or not any(root.glob("sdk/8.*")):
        pytest.skip("there is no .NET 8 SDK")
    program = tmp_path_factory.mktemp("dotnet") / "Probed.dll"
    references = max(root.glob("packs/Microsoft.NETCore.App.Ref/8.*/ref/*"))
    subprocess.run(
        [found, max(root.glob("sdk/8.*/Roslyn/bincore/csc.dll")), "-optimize", f"-out:{program}",
         *(f"-r:{references}/System.{name}.dll" for name in ("Runtime", "Console",
                                                             "Threading.Thread")),
         SOURCES / "Probed.cs"], check=True, timeout=TIMEOUT, env=os.environ | DOTNET_ENV)
    program.with_suffix(".runtimeconfig.json").write_text(json.dumps(
        {"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}}))
    return [found, program]


def count_in_dotnet(dotnet, names, status=0, **variables):
    return count("-e", ",".join(f"elwfp:{name}" for name in names), "--", *dotnet, status=status,
                 env=os.environ | DOTNET_ENV | variables)


def test_python_functions_are_counted(python312):
    run = count("-e", "elwfp:hot", "--", python312, "-X", "perf", "-c", PYTHON_PROGRAM)
    assert (run.counts, run.stderr) == ([calls(run.stdout)["hot"]], "")


def test_python_is_told_how_to_publish(python312):
    run = count("-e", "elwfp:hot", "--", python312, "-c", PYTHON_PROGRAM, status=TOOL_FAILED)
    assert "-X perf" in run.stderr


def test_dotnet_through_tier_up(dotnet):
    run = count_in_dotnet(dotnet, ["Probed.Hot", "Shop.Stock.Probed::Hot", "Box.Put"],
                          DOTNET_PerfMapEnabled="3", DOTNET_EnableWriteXorExecute="0")
    own = calls(run.stdout)
    assert (run.counts, run.stderr) == ([own["Hot"], own["Hot"], own["Put"]], "")


def test_dotnets_shared_code_takes_debug_registers(dotnet):
    run = count_in_dotnet(dotnet, ["Probed.Hot"], DOTNET_PerfMapEnabled="3")
    assert run.counts == [calls(run.stdout)["Hot"]] and "debug register" in run.stderr


def test_dotnet_is_told_how_to_publish(dotnet):
    run = count_in_dotnet(dotnet, ["Probed.Hot"], status=TOOL_FAILED)
    assert "DOTNET_PerfMapEnabled=3" in run.stderr
