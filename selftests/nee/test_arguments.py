# SPDX-License-Identifier: GPL-2.0
"""Parameters and results by name, from DWARF."""

import re
import subprocess

import pytest

from enclaves import EXAMPLE, needs_sgx
from harness import LOADER, count, json_lines, perf, refusal
from signatures import C_CALLS, CXX_CALLS, OPTIMIZED, PROGRAMS, RUST_CALLS, RUST_STRUCT, call
from traces import column, trace

BOTH_ENDS = ("-e", "elwfp:*probed_*,elwfp:*probed_*%return")
VARIANTS = ("gcc-O0", "gcc-O2", "clang-O0", "clang-O2")
CALLS = {**{f"c-{variant}": C_CALLS for variant in (*VARIANTS, "dwarf4", "split")},
         **{f"cxx-{variant}": CXX_CALLS for variant in VARIANTS},
         # How a struct is passed is known only from DWARF, which -O0 lacks at the entry.
         "rust-O0": RUST_CALLS + call("struct", dict.fromkeys(RUST_STRUCT), 4),
         "rust-O2": RUST_CALLS + call("struct", RUST_STRUCT, 4)}


def calls(hits):
    named = [(re.search("probed_([a-z]+)", hit["symbol"]), hit["args"]) for hit in hits]
    return [(name[1], arguments) for name, arguments in named if name]


@pytest.fixture(scope="module")
def hits_of():
    """One trace of all the programs, since starting perf takes most of the time."""
    built = [PROGRAMS / name for name in CALLS if (PROGRAMS / name).exists()]
    result = perf("nee", "trace", "--json", *BOTH_ENDS, "-e", "elwfp:reduced",
                  "--", "sh", "-c", 'for program; do "$program"; done', "sh", *built)
    assert not result.stderr
    return lambda name: [hit for hit in json_lines(result.stdout) if hit["comm"] == name]


@pytest.mark.parametrize("program", CALLS)
def test_every_parameter_and_result(hits_of, program):
    if program.startswith("rust") and not (PROGRAMS / program).exists():
        pytest.skip("there is no rustc")
    assert calls(hits_of(program)) == CALLS[program]


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_changed_signature_gives_no_wrong_value(hits_of, variant):
    [found] = [hit["args"] for hit in hits_of(f"c-{variant}") if "reduced" in hit["symbol"]]
    assert found["kept"] == 41
    assert found["constant"] in (3, None) and found["unused"] in (99, None)


def test_in_a_loaded_image():
    image = PROGRAMS / "image.so"
    assert calls(trace(*BOTH_ENDS, "--image", image, "--", LOADER, image).hits) == C_CALLS


@needs_sgx
def test_in_an_enclave():
    result = trace(*BOTH_ENDS, "--", EXAMPLE, "-n", 1, PROGRAMS / "enclave.elf")
    assert calls(result.hits) == C_CALLS


def test_text_follows_the_types():
    text = perf("nee", "trace", "-e", "elwfp:probed_kinds,elwfp:probed_small%return",
                "-e", "elwfp:probed_large", "--fetch", "b=large.b:x8,after",
                "--", OPTIMIZED).stdout
    assert r"""yes=true letter='q' colour=-1 text="a \"text\"" null=""" in text
    assert " retval.x=-10 retval.y=7\n" in text and text.endswith(" b=0x14 after=2\n")


@pytest.mark.parametrize("variant", ["gcc-O0", pytest.param("clang-O2", marks=pytest.mark.slow)])
def test_filters_take_the_names(variant):
    wanted = [("loop", "round >= 3", 2), ("loop", "flags < 0", 2), ("loop%return", "retval > 0", 1),
              ("small", "point.y == -4 && nested.corner.x == 7", 1), ("small", "point.y > 0", 0),
              ("stack", "seventh < 0", 1), ("large%return", "retval.a == 30", 1),
              ("variadic", 'format == "%d"', 1)]
    events = [word for name, condition, _ in wanted
              for word in ("-e", f"elwfp:probed_{name}", "--filter", condition)]
    result = count(*events, "--", PROGRAMS / f"c-{variant}")
    assert result.counts == [hits for _, _, hits in wanted]


@pytest.mark.slow
def test_a_tail_call_has_no_result_yet():
    result = trace("-e", "elwfp:leaving%return", "--", OPTIMIZED)
    assert sorted(column(result, "retval"), key=str) == [2, 3, None]
    result = count("-e", "elwfp:leaving%return", "--filter", "retval != 2", "--", OPTIMIZED)
    assert result.counts == [1] and "tail calls are left out" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_no_instruction_of_a_function_gives_a_wrong_value(variant):
    program = PROGRAMS / f"c-{variant}"
    listing = subprocess.check_output(
        ["objdump", "--disassemble=probed_floats", "--no-show-raw-insn", program], text=True)
    places = [int(place, 16) for place in re.findall(r"^ +(\w+):\t", listing, re.MULTILINE)]
    events = ",".join(f"elwfp:probed_floats+{place - places[0]}" for place in places)
    result = trace("-e", events, "--", program)
    assert len(result.hits) == len(places)
    for name, value in dict(single=1.5, between=7, twice=-0.25).items():
        assert set(column(result, name)) - {None} == {value}


@pytest.mark.parametrize("program, cause", [
    ("c-gcc-O2", "there are round, flags"),
    pytest.param("c-stripped", "for want of DWARF", marks=pytest.mark.slow)])
def test_an_unknown_name_is_explained(program, cause):
    assert cause in refusal("trace", "-e", "elwfp:probed_loop", "--filter", "rounds > 1",
                            "--", PROGRAMS / program)
