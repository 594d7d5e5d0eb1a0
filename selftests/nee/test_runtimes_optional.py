# SPDX-License-Identifier: GPL-2.0
"""Real runtimes that Debian 12 lacks, followed if they are installed."""

import json
import os
import subprocess
from collections import Counter

import pytest

from harness import TIMEOUT, TOOL_FAILED
from recordings import record, samples
from runtimes import SOURCES, calls, count_calls, installed

pytestmark = [pytest.mark.slow, pytest.mark.host]
DOTNET_ENV = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_LTTNG": "0"}
PHP_JIT = ["-dopcache.enable_cli=1", "-dopcache.file_update_protection=0",
           "-dopcache.jit_buffer_size=16M", "-dopcache.jit=function", "-dopcache.jit_debug=16"]


@pytest.fixture(params=["3.12", "3.13", "3.14"])
def python(request):
    return installed("python3", request.param)


@pytest.fixture(scope="module")
def dotnet(tmp_path_factory):
    """The command that runs Probed.cs. The compiler is called by itself, so nothing is fetched."""
    found = installed("dotnet")
    root = found.resolve().parent
    if not any(root.glob("sdk/8.*")):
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


def advice(name, *command, **options):
    return count_calls([name], "--", *command, status=TOOL_FAILED, **options).stderr


def test_python_counts_a_generator_or_coroutine_once(python):
    run = count_calls(["plain", "three", "pauses"], "--", python, "-X", "perf",
                      SOURCES / "frames.py")
    assert (run.counts, run.why) == (calls(run.stdout), {})
    assert "-X perf" in advice("plain", python, SOURCES / "frames.py")


def test_dotnet_through_tier_up(dotnet):
    published = os.environ | DOTNET_ENV | {"DOTNET_PerfMapEnabled": "3"}
    exact = published | {"DOTNET_JITMinOpts": "1", "DOTNET_ReadyToRun": "0"}
    run = count_calls(["Probed.Small", "Box.Put"], "--", *dotnet, env=exact)
    own = calls(run.stdout)
    assert (run.counts, run.why) == ({"Probed.Small": own["Small"], "Box.Put": own["Put"]}, {})
    run = count_calls(["Probed.Looping"], "--", *dotnet, env=published)
    assert run.counts["Probed.Looping"] == own["Looping"] and "inline" in run.why["Probed.Looping"]
    assert "DOTNET_PerfMapEnabled=3" in advice("Box.Put", *dotnet, env=os.environ | DOTNET_ENV)


def test_ruby_counts_calls_and_not_basic_blocks():
    ruby = installed("ruby")
    run = count_calls(["digits"], "--", ruby, "--yjit", "--yjit-perf", SOURCES / "blocks.rb")
    assert 350 <= run.counts["digits"] <= calls(run.stdout)["digits"] == 400
    assert "YJIT interprets" in run.why["digits"]
    assert "--yjit-perf" in advice("digits", ruby, "--yjit", SOURCES / "blocks.rb")


def test_all_of_rubys_blocks_name_their_samples():
    record("-e", "cpu-clock:u", "-F", 2000, "--", installed("ruby"), "--yjit", "--yjit-perf",
           SOURCES / "blocks.rb", 2000000)
    names = Counter(stack[0].split("@")[0] for _, stack in samples() if stack)
    assert names["[JIT] digits"] > 20 * names["[unknown]"]


def test_php_functions_are_counted():
    php = installed("php")
    run = count_calls(["price", "Cart::total"], "--", php, *PHP_JIT, SOURCES / "functions.php")
    assert run.counts == {"price": 400, "Cart::total": 400}
    assert "opcache.jit_debug=16" in advice("price", php, SOURCES / "functions.php")


@pytest.mark.parametrize("files", ["map", "true"])
def test_erlang_is_exact(files):
    erl = installed("erl")
    subprocess.run([erl.with_name("erlc"), SOURCES / "shop.erl"], check=True, timeout=TIMEOUT)
    run = count_calls(["shop:price", "walk/2"], "--", erl, "+JPperf", files, "+S", "1", "-noshell",
                      "-s", "shop", "main")
    assert (run.counts, run.why) == ({"shop:price": 6000, "walk/2": 3001}, {})


def test_julia_is_exact_without_inlining():
    command = [installed("julia"), "--inline=no", SOURCES / "methods.jl"]
    run = count_calls(["price"], "--", *command, env=os.environ | {"ENABLE_GDBLISTENER": "1"})
    assert (run.counts, run.why) == (calls(run.stdout), {})
    assert "ENABLE_GDBLISTENER=1" in advice("price", *command)
