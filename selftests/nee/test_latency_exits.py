# SPDX-License-Identifier: GPL-2.0
"""%return and --latency see each return once, in every shape and kind of code."""

import subprocess

import pytest

from enclaves import EXAMPLE, EXAMPLE_ELF, loader_counts, needs_sgx
from harness import IMAGES, LOADER, count, own_count, refusal
from latencies import FIXTURES, events, latency, tally

EXITS = FIXTURES / "exits-gcc-O2"
BUILDS = ["gcc-O2", *(pytest.param(build, marks=pytest.mark.slow)
                      for build in ("gcc-O0", "gcc-exec", "clang-O2", "clang-Os"))]


def unprobed(program):
    """Its output, and the calls and returns of each shape."""
    output = subprocess.run([program], capture_output=True, text=True, check=True).stdout
    return output, {name: (int(calls), int(returns))
                    for name, calls, returns, _ in map(str.split, output.splitlines())
                    if name.startswith("shape_")}


@pytest.mark.parametrize("build", BUILDS)
def test_returns_are_the_programs_own(build):
    program = FIXTURES / f"exits-{build}"
    output, shapes = unprobed(program)
    run = count(*events(shapes, "%return"), "--", program)
    assert dict(zip(shapes, run.counts)) == {name: own[1] for name, own in shapes.items()}
    assert (run.stdout, run.stderr) == (output, "")


@pytest.mark.parametrize("build", BUILDS)
def test_every_call_is_timed_or_abandoned(build):
    program = FIXTURES / f"exits-{build}"
    output, shapes = unprobed(program)
    run = latency(*events(shapes), "--", program)
    for name, (calls, returns) in shapes.items():
        abandoned = {"abandoned": calls - returns} if calls > returns else {}
        assert tally(run.rows[name]) == {"timed": returns, **abandoned}, name
    assert run.rows["shape_conditional_tail_call"]["tail_calls"] == sum(
        n < 40 or n % 2 for n in range(shapes["shape_conditional_tail_call"][0]))
    assert (run.stdout, run.stderr) == (output, "")


def test_a_glob_sums_functions_and_not_their_cold_parts():
    assert b"shape_cold_part.cold\0" in EXITS.read_bytes()
    run = count("-e", "elwfp:shape_*%return", "--", EXITS)
    assert run.counts == [sum(returns for _, returns in unprobed(EXITS)[1].values())]
    assert not run.stderr


def test_a_filter_sees_the_result():
    run = count("-e", "elwfp:shape_catches%return", "--filter", "ax:s64 < 0", "--", EXITS)
    assert run.counts == [len(range(10, unprobed(EXITS)[1]["shape_catches"][0], 10))]


def test_exits_that_may_be_missing_are_reported():
    run = count("-e", "elwfp:hidden_exit%return", "--", EXITS)
    assert run.counts == [len(range(0, int(run.stdout.split()[-3]), 2))]
    assert "hidden_exit may have exits that were not found: the bytes at +0x" in run.stderr


@pytest.mark.parametrize("name, cause", [("endless", "it never returns"),
                                         ("shape_cold_part.cold", "it is a cold part")])
def test_a_function_without_exits_is_an_error(name, cause):
    assert cause in refusal("stat", "-o", "/dev/null", "-e", f"elwfp:{name}%return", "--", EXITS)


def test_in_a_loaded_image():
    image = IMAGES / "image.so"
    run = latency(*events(["serve", "parse", "checksum"]), "--image", image,
                  "--", LOADER, "--threads", 3, "--calls", 100, image)
    assert [tally(row) for row in run.rows.values()] == [{"timed": own_count(run.stdout)}] * 3
    assert run.rows["serve"]["mean_ns"] > run.rows["parse"]["mean_ns"] > 0


def test_in_generated_code(puppet):
    puppet.perf_map.write_text(f"{puppet.slot(0):x} 8 work\n{puppet.slot(1):x} 8 work\n")
    run = latency("-e", "elwfp:work", *puppet.drive("call 0 20; call 1 3; fork 1 100"))
    assert tally(run.rows["work"]) == {"timed": 123}
    puppet.assert_unharmed()


@needs_sgx
def test_in_an_enclave():
    run = latency(*events(["audit_batch", "check_account"]), "--image", EXAMPLE_ELF,
                  "--", EXAMPLE, "-t", 2, "-n", 2)
    own = loader_counts(run.stdout)
    assert tally(run.rows["check_account"]) == {"timed": own["calls"]}
    assert tally(run.rows["audit_batch"]) == {"timed": own["ecalls"]}
    assert run.rows["audit_batch"]["mean_ns"] > 100 * run.rows["check_account"]["mean_ns"] > 0
    assert not run.stderr


@needs_sgx
def test_returns_in_an_enclave():
    run = count("-e", "elwfp:check_account%return", "--image", EXAMPLE_ELF, "--", EXAMPLE, "-n", 2)
    assert run.counts == [loader_counts(run.stdout)["calls"]] == [200]
