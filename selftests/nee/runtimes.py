# SPDX-License-Identifier: GPL-2.0
"""The programs of selftests/runtimes, and what their tests share."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT, json_lines, perf

SOURCES = BUILD.parent / "selftests/runtimes"
BUILT = BUILD / "selftests/runtimes"
JIT = BUILT / "jit"
V8_LOG = ["--logfile=v8.log", "--no-logfile-per-isolate"]
DOTNET_ENV = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_LTTNG": "0"}


@functools.cache
def version_text(program, *options):
    if program.name == "erl":
        options = ("-noshell", "-eval",
                   'io:put_chars([erlang:system_info(otp_release), $.]), halt().')
    return subprocess.run([program, *options], capture_output=True, text=True,
                          stdin=subprocess.DEVNULL, timeout=TIMEOUT).stdout


# These stand in for Debian 12's versions.
IN_DEBIAN_13 = {("php", "8.2"): "8.4", ("ruby", "3.1"): "3.3", ("erl", "25"): "27",
                ("java", "17"): "21"}


def installed(name, version=""):
    """A runtime from PATH or from $NEE_RUNTIMES/*/bin, or else the test is skipped."""
    folders = [Path(folder) for folder in os.get_exec_path()]
    if "NEE_RUNTIMES" in os.environ:
        root = Path(os.environ["NEE_RUNTIMES"])
        folders += sorted(root.glob("*/bin")) + sorted(root.glob("*/lib/dotnet"))
    for program in (folder / name for folder in folders):
        if program.is_file() and (not version or re.match(
                rf"\D*{re.escape(version)}\.", version_text(program, "--version"))):
            return program
    if (name, version) in IN_DEBIAN_13 and Path("/usr/bin", name).exists():
        return installed(name, IN_DEBIAN_13[name, version])
    return pytest.skip(f"there is no {name} {version}".strip())


def versions(*numbers):
    """Parameters for a test. The first is the one that CI has, and the others are slow."""
    return [numbers[0], *(pytest.param(number, marks=pytest.mark.slow) for number in numbers[1:])]


def csharp_compiler():
    """Its command. It is called by itself, so nothing is fetched."""
    dotnet = installed("dotnet")
    root = dotnet.resolve().parent
    if not any(root.glob("sdk/8.*")):
        pytest.skip("there is no .NET 8 SDK")
    references = max(root.glob("packs/Microsoft.NETCore.App.Ref/8.*/ref/*"))
    return [dotnet, max(root.glob("sdk/8.*/Roslyn/bincore/csc.dll")), "-optimize",
            *(f"-r:{references}/System.{name}.dll"
              for name in ("Runtime", "Console", "Threading.Thread"))]


def compile_dotnet(source, folder):
    """The command that runs a C# file."""
    compiler = csharp_compiler()
    program = folder / source.with_suffix(".dll").name
    subprocess.run([*compiler, f"-out:{program}", source], check=True, timeout=TIMEOUT,
                   env=os.environ | DOTNET_ENV)
    program.with_suffix(".runtimeconfig.json").write_text(json.dumps(
        {"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}}))
    return [compiler[0], program]


def compile_erlang(source, version):
    """The command that runs a module's main(), which is compiled into the current folder."""
    erl = installed("erl", version)
    subprocess.run([erl.with_name("erlc"), source], check=True, timeout=TIMEOUT)
    return [erl, "+S", "1", "+sbwt", "none", "-noshell", "-s", source.stem, "main"]


def count_calls(names, *target, **options):
    """Counts functions. The result also has .counts and .why, by name; an exact one has no why."""
    result = perf("nee", "stat", "--json", "-o", "counts.json",
                  *(word for name in names for word in ("-e", f"elwfp:{name}")), *target, **options)
    lines = [line for line in Path("counts.json").read_text().splitlines() if line[:1] == "{"]
    rows = dict(zip(names, json_lines("\n".join(lines))))
    result.counts = {name: int(float(row["counter-value"])) for name, row in rows.items()
                     if row["counter-value"][0].isdigit()}
    result.why = {name: row["why"] for name, row in rows.items() if not row.get("exact", True)}
    return result


def calls(output):
    """A program's "NAME: N calls" lines."""
    return {name: int(n) for name, n in re.findall(r"^(\w+): (\d+) calls$", output, re.MULTILINE)}


def listed(pid, environment):
    """Runs perf nee list. The result also has .names, the addresses of each generated symbol."""
    result = perf("nee", "list", "--json", "-p", pid)
    result.names = {}
    for line in json_lines(result.stdout):
        if line["type"] == "name" and line["environment"] == environment:
            result.names.setdefault(line["symbol"], []).append(int(line["address"], 16))
    return result


def take_perf_map(pid):
    """Removes a process's map, and returns its lines as (start, end, name)."""
    path = Path(f"/tmp/perf-{pid}.map")
    lines = [line.split(maxsplit=2) for line in path.read_text().splitlines()]
    path.unlink()
    return [(int(at, 16), int(at, 16) + int(size, 16), name) for at, size, name in lines]
