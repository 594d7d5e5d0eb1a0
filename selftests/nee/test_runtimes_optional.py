# SPDX-License-Identifier: GPL-2.0
"""What is particular to each runtime besides node and Java. Those that Debian 12 lacks are slow."""

import os
import re
import sys
from collections import Counter

import pytest

from harness import TOOL_FAILED
from recordings import DWARF, TRUNCATED, profile, samples, stock
from runtimes import (DOTNET_ENV, SOURCES, calls, compile_dotnet, compile_erlang, count_calls,
                      csharp_compiler, installed, versions)

pytestmark = pytest.mark.host
ABILITIES = SOURCES / "abilities"
AS_IS = "--no-runtime-flags"
slow = pytest.mark.slow


@pytest.fixture(params=["3.12", "3.13", "3.14"])
def python(request):
    return installed("python3", request.param)


@pytest.fixture(scope="module")
def dotnet(tmp_path_factory):
    return compile_dotnet(SOURCES / "Probed.cs", tmp_path_factory.mktemp("dotnet"))


def advice(name, *command, **options):
    return count_calls([name], AS_IS, "--", *command, status=TOOL_FAILED, **options).stderr


def share_of_whole_python_stacks():
    stacks = [stack for _, stack in samples("--max-stack", "4096")
              if any(frame.startswith("py::spin:") for frame in stack)]
    assert len(stacks) > 50
    return sum(TRUNCATED not in stack and "Py_BytesMain" in stack and
               [frame.split(":")[2] for frame in stack if frame.startswith("py::")][-3:] ==
               ["spin", "outer", "<module>"] for stack in stacks) / len(stacks)


@slow
def test_python_counts_a_generator_or_coroutine_once(python):
    for options in [], ["-I"]:
        run = count_calls(["plain", "three", "pauses"], "--", python, *options,
                          SOURCES / "frames.py")
        assert (run.counts, run.why) == (calls(run.stdout), {})
    run = count_calls(["main@frames.py"], "--", python, SOURCES / "frames.py")
    assert run.counts == {"main@frames.py": 1}
    assert "-X perf" in advice("plain", python, SOURCES / "frames.py")


@slow
def test_pythons_stacks_are_whole(python):
    profile(*DWARF, "--", python, ABILITIES / "hot.py", input="spin\n")
    assert share_of_whole_python_stacks() > 0.95


@slow
@pytest.mark.parametrize("version", ["3.13", "3.14"])
def test_pythons_own_unwind_rules_are_used(version):
    run = profile(*DWARF, "--", "sh", "-c", 'echo $$; exec "$@"', "sh",
                  installed("python3", version), "-Xperf_jit", ABILITIES / "hot.py", input="spin\n")
    os.unlink(f"/tmp/jit-{run.stdout.split()[0]}.dump")
    assert share_of_whole_python_stacks() > 0.95


def test_advice_is_for_the_python_at_hand():
    assert f"Python 3.{sys.version_info.minor} cannot" in advice("f", sys.executable, "-c", "")
    assert "3.12 and later can" in profile("--", sys.executable, "-c", "").stderr


@slow
def test_dotnet_through_tier_up(dotnet):
    env = os.environ | DOTNET_ENV
    run = count_calls(["Probed.Small", "Put"], "--", *dotnet, env=env)
    own = calls(run.stdout)
    assert (run.counts, run.why) == ({"Probed.Small": own["Small"], "Put": own["Put"]}, {})
    run = count_calls(["Probed.Looping"], "--", *dotnet, env=env | {"DOTNET_JITMinOpts": "0"})
    assert run.counts["Probed.Looping"] == own["Looping"] and "inline" in run.why["Probed.Looping"]
    assert "DOTNET_PerfMapEnabled=1" in advice("Box.Put", *dotnet, env=env)


@slow
def test_dotnets_precompiled_code_is_named():
    profile("--", *csharp_compiler(), ABILITIES / "Hot.cs", env=os.environ | DOTNET_ENV)
    names = stock("script", "-F", "ip,sym")
    assert names.count("[PreJIT]") > 10 and "Microsoft.CodeAnalysis" in names


@slow
@pytest.mark.parametrize("timed", [[], ["--latency"]])
def test_dotnets_collector_walks_past_jumps(tmp_path, timed):
    """Entries take jumps, and exits may not: a stock kernel has debug registers for a few."""
    names = ["Check"] if timed else ["Prepend", "ValueOf", "After", "Add", "Check"]
    run = count_calls([f"Collected.{name}" for name in names], *timed, "--",
                      *compile_dotnet(SOURCES / "Collected.cs", tmp_path),
                      env=os.environ | DOTNET_ENV)
    for name, own in calls(run.stdout).items():
        if name in names:
            assert 0 < run.counts[f"Collected.{name}"] <= own
            assert "other threads" in run.why[f"Collected.{name}"]
    assert ("debug register" in run.stderr) == bool(timed)


@slow
def test_ruby_counts_calls_and_not_basic_blocks():
    ruby = installed("ruby", "4")
    names = ["digits", "drain@blocks.rb", "report@blocks.rb:16"]
    run = count_calls(names, "--", ruby, "--disable-gems", SOURCES / "blocks.rb")
    assert (run.counts, run.stdout) == (dict.fromkeys(names, 400), "digits: 400 calls\n")
    assert "YJIT" in run.why["digits"]
    assert "--yjit-perf" in advice("digits", ruby, "--yjit", SOURCES / "blocks.rb")


@slow
def test_rubys_blocks_are_one_row_with_all_their_samples():
    profile("--", installed("ruby", "4"), ABILITIES / "hot.rb", input="spin\n")
    names = Counter(stack[0].split("@")[0] for _, stack in samples() if stack)
    assert names["[JIT] spin"] > 20 * names["[unknown]"]
    assert stock("report", "--stdio").count("[JIT] spin@") == 1


def test_a_ruby_without_names_is_left_alone():
    run = profile("--", installed("ruby", "3.1"), "-e", "print 6 * 7")
    assert run.stdout == "42" and "this Ruby cannot" in run.stderr and "ran " not in run.stderr


@pytest.mark.parametrize("version", versions("8.2", "8.5"))
def test_php_functions_are_counted(version):
    php = installed("php", version)
    run = count_calls(["price", "Cart::total"], "--", php, SOURCES / "functions.php")
    assert run.counts == {"price": 400, "Cart::total": 400}
    assert "opcache.jit_debug=16" in advice("price", php, SOURCES / "functions.php")


@pytest.mark.parametrize("version", versions("25", "29"))
def test_erlang_is_exact(version):
    erl, *rest = compile_erlang(SOURCES / "shop.erl", version)
    run = count_calls(["shop:price", "walk/2"], "--", erl, *rest)
    assert (run.counts, run.why) == ({"shop:price": 6000, "walk/2": 3001}, {})
    assert "warning" not in run.stderr


@pytest.mark.parametrize("version", versions("25", "29"))
def test_a_jitdump_gives_code_and_lines(version):
    profile("--", *compile_erlang(ABILITIES / "abilities.erl", version), input="spin\n")
    listing = stock("annotate", "--stdio", "-s", "abilities:spin/2")
    assert sum(map(float, re.findall(r"^ +(\d+\.\d+) +: +[0-9a-f]+: +\w", listing, re.M))) > 99
    lines = Counter(re.findall(r"abilities\.erl:(\d+)", stock("script", "-F", "ip,sym,srcline")))
    assert lines.most_common(1)[0][0] in ("8", "9")


def test_code_from_a_perf_map_can_be_annotated():
    profile("--", installed("php", "8.2"), ABILITIES / "hot.php", input="spin\n")
    listing = stock("annotate", "--stdio", "-s", "JIT$spin")
    assert "imul" in listing and "xor" in listing


@slow
def test_julia_is_counted_without_inlining():
    command = [installed("julia"), SOURCES / "methods.jl"]
    run = count_calls(["price"], "--", *command)
    assert run.counts == calls(run.stdout) and "pure function" in run.why["price"]
    assert "ENABLE_GDBLISTENER=1" in advice("price", *command)
