# SPDX-License-Identifier: GPL-2.0
"""What is particular to each runtime besides node and Java. Those that Debian 12 lacks are slow."""

import os
import re
import subprocess
from collections import Counter

import pytest

from harness import TIMEOUT, TOOL_FAILED
from latencies import events, latency, tally
from recordings import DWARF, TRUNCATED, profile, record, samples, stock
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
def test_pythons_methods_count_as_in_cprofile(python):
    command = ["-m", "ast", SOURCES / "frames.py"]
    table = subprocess.check_output([python, "-m", "cProfile", *command], text=True,
                                    timeout=TIMEOUT)
    own = {f"{name}@{file}": int(count) for count, file, name in re.findall(
        r"^ *(\d+)\S* .* (ast\.py|argparse\.py):\d+\((_format|add_argument)\)$", table, re.M)}
    run = count_calls(list(own), "--", python, *command)
    assert (run.counts, run.why) == (own, {}) and len(own) == 2


@slow
def test_pythons_stacks_are_whole(python):
    profile("-g", "--", python, ABILITIES / "hot.py", input="spin\n")
    assert share_of_whole_python_stacks() > 0.95


@slow
@pytest.mark.parametrize("version", ["3.13", "3.14"])
def test_pythons_own_unwind_rules_are_used(version):
    run = profile(*DWARF, "--", "sh", "-c", 'echo $$; exec "$@"', "sh",
                  installed("python3", version), "-Xperf_jit", ABILITIES / "hot.py", input="spin\n")
    os.unlink(f"/tmp/jit-{run.stdout.split()[0]}.dump")
    assert share_of_whole_python_stacks() > 0.95


def test_advice_is_for_the_python_at_hand():
    python = installed("python3.11", "3.11")
    assert "Python 3.11 cannot" in advice("f", python, "-c", "")
    assert "3.12 and later can" in profile("--", python, "-c", "").stderr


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
def test_a_loop_that_dotnet_has_taken_over_keeps_its_caller(tmp_path):
    profile("-g", "--", *compile_dotnet(ABILITIES / "Hot.cs", tmp_path), input="spin\n",
            env=os.environ | DOTNET_ENV | {"DOTNET_TC_CallCountThreshold": "ffff"})
    stacks = [re.findall(r"Abilities::(\w+)", " ".join(stack)) for _, stack in samples()
              if stack[0].endswith("OSR]")]
    assert len(stacks) > 20 and {tuple(stack[-2:]) for stack in stacks} == {("outer", "Main")}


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


@pytest.fixture(params=[("3.1", []), pytest.param(("4", []), marks=slow),
                        pytest.param(("4", ["--yjit", "--yjit-call-threshold=2"]), marks=slow)],
                ids=["3.1", "4", "yjit"])
def ruby(request):
    return [installed("ruby", request.param[0]), *request.param[1]]


def test_rubys_counts_are_those_of_tracepoint(ruby):
    command = [*ruby, SOURCES / "pages.rb"]
    names = {"result": "ERB#result", "compile": "ERB::Compiler#compile", "url_encode": "url_encode"}
    own = calls(subprocess.check_output([*command, *names], text=True, timeout=TIMEOUT))
    run = count_calls(list(names.values()), "--", *command)
    assert (list(run.counts.values()), run.why) == (list(own.values()), {})
    assert own["result"] == 100


def test_ruby_is_exact_for_every_kind_of_call(ruby):
    names = ["Cart#price", "Shop.price", "empty?@methods.rb", "late", "Shop::*#ref*", "nap"]
    run = count_calls([*names, "price", "outer", "Gem.path"], "--", *ruby, "-w",
                      SOURCES / "methods.rb")
    assert {name: run.counts[name] for name in names} == dict.fromkeys(names, 400)
    assert run.counts["price"] == 800 and run.stdout == "methods: 400 calls\n"
    assert run.why.keys() == {"outer", "Gem.path"} and "warning" not in run.stderr
    assert "within it" in run.why["outer"] and "while it started" in run.why["Gem.path"]


def test_rubys_calls_are_timed_through_fibers_recursion_and_exceptions(ruby):
    run = latency(*events(["nap", "refuse"]), "--", *ruby, SOURCES / "methods.rb")
    assert [tally(row) for row in run.rows.values()] == [{"timed": 400}] * 2
    assert run.rows["nap"]["p50_ns"] > 500_000


def test_a_ruby_method_that_is_not_there_is_an_error(ruby):
    run = count_calls(["Array#nowhere"], "--", *ruby, "-e", "print $LOAD_PATH.frozen?",
                      status=TOOL_FAILED)
    assert "no such method" in run.stderr and run.stdout == "false"


@slow
def test_a_recorded_ruby_probe_is_not_counted_again_in_yjits_code():
    record("-e", "elwfp:digits", "--", installed("ruby", "4"), SOURCES / "blocks.rb")
    assert len(samples()) == 400


@slow
def test_yjits_own_map_counts_calls_and_not_basic_blocks():
    command = [installed("ruby", "4"), "--disable-gems", SOURCES / "blocks.rb"]
    flags = ["--yjit-perf", "--yjit-call-threshold=1", "--yjit-max-versions=1",
             "--yjit-stats=quiet"]
    names = ["digits", "drain@blocks.rb", "report@blocks.rb:16"]
    run = count_calls(names, AS_IS, "--", "sh", "-c", 'echo $$; exec "$@"', "sh", command[0],
                      *flags, *command[1:])
    os.unlink(f"/tmp/perf-{run.stdout.split()[0]}.map")
    assert run.counts == dict.fromkeys(names, 400) and "YJIT" in run.why["digits"]
    assert "--yjit-perf" in advice("digits", *command)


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


@pytest.mark.parametrize("version", versions("8.2", "8.5"))
def test_php_counts_a_call_whichever_arguments_it_passes(version):
    names = ["next", "Reader::mixed", "typed", "rest"]
    run = count_calls(names, "--", installed("php", version), SOURCES / "arguments.php")
    assert run.counts == dict.fromkeys(names, 400)


@pytest.mark.parametrize("version", versions("8.2", "8.5"))
def test_phps_stacks_reach_the_root(version):
    profile("-g", "--", installed("php", version), ABILITIES / "hot.php", input="spin\n")
    stacks = [stack for _, stack in samples() if stack[0] == "JIT$spin"]
    assert len(stacks) > 50
    assert all(stack[1] == "zend_execute" and stack[-1] == "_start" for stack in stacks)


@pytest.mark.parametrize("version", versions("25", "29"))
def test_erlang_is_exact(version):
    erl, *rest = compile_erlang(SOURCES / "shop.erl", version)
    run = count_calls(["shop:price", "walk/2"], "--", erl, *rest)
    assert (run.counts, run.why) == ({"shop:price": 6000, "walk/2": 3001}, {})
    assert "warning" not in run.stderr


@pytest.mark.parametrize("version", versions("25", "29"))
def test_erlangs_stacks_are_whole_when_deep_and_through_c(version):
    profile("-g", "--", *compile_erlang(SOURCES / "lists_of.erl", version))
    stacks = [[frame.lstrip("$") for frame in stack] for _, stack in samples("--max-stack", "4096")]
    deep = [stack for stack in stacks if stack[0] == "lists_of:spin/2"]
    assert len(deep) > 50
    assert sum(stack.count("lists_of:descend/1") >= 300 and "lists_of:main/0" in stack and
               TRUNCATED not in stack for stack in deep) >= 0.95 * len(deep)
    # Erlang reverses lists as it boots, too.
    in_c = [stack for stack in stacks[stacks.index(deep[0]):] if "lists_reverse_2" in stack[0]]
    assert len(in_c) > 20
    whole = ["lists_of:main/0" in stack for stack in in_c]
    assert all(rooted or TRUNCATED in stack for rooted, stack in zip(whole, in_c))
    # Debian's build uses the frame pointer for other things, so nothing leads back to Erlang.
    assert version == "25" or sum(whole) >= 0.9 * len(in_c)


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


@slow
def test_julia_counts_what_a_package_has_precompiled(tmp_path):
    (tmp_path / "Shop.jl").write_text(
        "module Shop\nprice(count) = count * time_ns()\nprecompile(price, (Int,))\nend\n")
    run = count_calls(["price"], "--", installed("julia"), "-e",
                      "using Shop; for count in 1:25; Base.invokelatest(Shop.price, count); end",
                      env=os.environ | {"JULIA_LOAD_PATH": str(tmp_path),
                                        "JULIA_DEPOT_PATH": f"{tmp_path}/depot:"})
    assert run.counts == {"price": 25}
