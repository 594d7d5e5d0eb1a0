# SPDX-License-Identifier: GPL-2.0
"""elwfp:NAME counts the calls of the function that was written, whatever it was compiled to."""

import subprocess
from pathlib import Path

import pytest

from harness import BUILD, count, json_lines, perf, refusal
from latencies import events, latency, tally

PROGRAMS = BUILD / "selftests/calls"
LOOPS = PROGRAMS / "loops"
CLONES = PROGRAMS / "clones"
IFUNCS = PROGRAMS / "ifuncs"
CLASSES = [f"classes-{build}" for build in ("gcc-O0", "gcc-O2", "clang-O0", "clang-O2")]
host = pytest.mark.host


def on_host(*names, in_guest=()):
    """Sets `program`: each of `names` with uprobes, and each of `in_guest` with LWFP."""
    return pytest.mark.parametrize("program", [
        *(pytest.param(PROGRAMS / name, id=f"{name}-host", marks=host) for name in names),
        *(pytest.param(PROGRAMS / name, id=name) for name in in_guest)])


def reported(output):
    return {name: int(calls) for name, calls in map(str.split, output.splitlines())}


def own_calls(program):
    return reported(subprocess.check_output([program], text=True))


def stat(names, *arguments):
    """The result also has .calls and .causes: each name's count, and why it is inexact if it is."""
    run = perf("nee", "stat", "--json", "-o", "rows.json", *events(names), *arguments)
    lines = [line for line in Path("rows.json").read_text().splitlines() if line[:1] == "{"]
    rows = dict(zip(names, json_lines("\n".join(lines))))
    run.calls = {name: int(float(row["counter-value"])) for name, row in rows.items()}
    run.causes = {name: row["why"] for name, row in rows.items() if not row["exact"]}
    return run


def symbols(program):
    lines = subprocess.check_output(["nm", "--defined-only", program], text=True).splitlines()
    return {name: int(address, 16) for address, _, name in map(str.split, lines)}


def traced(*arguments):
    perf("nee", "trace", "--json", "-o", "hits.json", *arguments)
    return json_lines(Path("hits.json").read_text())


@on_host("loops", "versions", "restarts", *CLASSES, in_guest=["loops", "versions"])
def test_each_call_counts_once(program):
    own = own_calls(program)
    run = stat(own, "--", program)
    assert (run.calls, run.causes) == (own, {})


@on_host("loops", "versions", "restarts", *CLASSES)
def test_each_call_is_timed_once_and_returns_once(program):
    own = own_calls(program)
    rows = latency(*events(own), "--", program).rows
    assert {name: tally(row) for name, row in rows.items()} == {
        name: {"timed": calls} for name, calls in own.items()}
    assert count(*events(own, "%return"), "--", program).counts == list(own.values())


@on_host("loops", in_guest=["loops"])
def test_loops_in_threads_and_signal_handlers(program):
    run = stat(["by_branch", "by_table"], "--", program, "threads")
    assert run.calls.items() <= reported(run.stdout).items()


@host
def test_a_loop_has_the_arguments_of_its_call():
    hits = traced("-e", "elwfp:by_jumps", "--fetch", "rounds=$arg1:u64", "--", LOOPS)
    assert [hit["args"]["rounds"] for hit in hits] == list(range(1, 11))
    assert stat(["by_branch"], "--filter", "di <= 4", "--", LOOPS).calls == {"by_branch": 4}


@on_host("generated", in_guest=["generated"])
def test_a_loop_in_generated_code(program, workload):
    running = workload(program)
    assert stat(["countdown"], *running.drive()).calls == {"countdown": 10}
    running.finish()


@host
def test_a_recording_has_a_sample_for_each_call():
    perf("nee", "record", "-e", "elwfp:by_branch", "--", LOOPS)
    assert perf("script", "-F", "ip,sym", "-G").stdout.count("by_branch") == 10


@host
def test_an_offset_or_an_address_counts_the_instruction():
    subprocess.run(["strip", "-o", "stripped", LOOPS], check=True)
    address, rounds = symbols(LOOPS)["by_branch"], sum(range(1, 11))
    assert count("-e", "elwfp:by_branch+0", "--", LOOPS).counts == [rounds]
    assert count("-e", f"elwfp:{address:#x}@stripped", "--", "./stripped").counts == [rounds]


@host
def test_an_address_in_a_file_must_start_an_instruction():
    known = symbols(LOOPS)
    for address, cause in ((known["by_branch"] + 1, "in the middle of an instruction"),
                           (known["by_branch_calls"], "loops has no code at 0x")):
        assert cause in refusal("stat", "-o", "/dev/null", "-e", f"elwfp:{address:#x}@loops",
                                "--", LOOPS)


@host
def test_clones_count_and_parts_do_not():
    made = set(symbols(CLONES))
    assert {"scaled", "scaled.constprop.0", "second_of.isra.0", "vectors.default", "rarely.cold",
            "parallel._omp_fn.0", "guarded.part.0", "shortcut.part.0"} <= made
    assert "step" not in made
    own = own_calls(CLONES)
    run = stat(own, "--", CLONES)
    assert (run.calls, run.causes) == (own, {"shortcut": "inlined into main"})

    del own["shortcut"]
    rows = latency(*events(own), "--", CLONES).rows
    assert {name: tally(row)["timed"] for name, row in rows.items()} == own
    assert rows["guarded"]["tail_calls"] == 0


@host
def test_a_glob_counts_calls_and_a_part_can_be_named():
    run = stat(["rare*@clones", "parall*@clones", "rarely.cold", "scaled.constprop.0",
                "*._omp_fn.*"], "--", CLONES)
    assert list(run.calls.values()) == [30, 10, 8, 30, 30]


@host
def test_a_simd_clone_marks_the_row():
    assert stat(["lanes"], "--", CLONES).causes["lanes"].startswith("main calls its SIMD clone")


@host
def test_a_split_function_without_dwarf():
    run = stat(["guarded", "shortcut"], "--", PROGRAMS / "clones-bare")
    # The direct calls that return at once leave no trace.
    assert run.calls == {"guarded": 10, "shortcut": 10 + 12}
    assert run.causes == {"shortcut": "partly inlined into main, with no DWARF"}


@on_host(*(f"inlined-{build}" for build in ("gcc", "clang", "lto", "split", "dwarf4")),
         in_guest=["inlined-gcc"])
def test_inlined_copies_count_and_are_marked(program):
    own = own_calls(program)
    run = stat(own, "--", program)
    assert run.calls == own
    assert set(run.causes) == set(own) - {"never"}
    assert run.causes["sometimes"] == "inlined into main"


@host
def test_an_inlined_copy_has_arguments_and_no_exits():
    program = PROGRAMS / "inlined-gcc"
    hits = traced("-e", "elwfp:add", "--", program)
    assert [hit["args"]["amount"] for hit in hits] == list(range(23))
    row = latency("-e", "elwfp:sometimes", "--", program).rows["sometimes"]
    assert tally(row) == {"timed": 23} and "inlined into main" in row["why"]
    assert "where it has no exits" in refusal("stat", "-o", "/dev/null", "-e", "elwfp:add%return",
                                              "--", program)


@host
def test_a_fortified_call_is_not_counted_twice():
    run = stat(["memset"], "--filter", "dx == 23", "--", PROGRAMS / "inlined-gcc")
    assert (run.calls, run.causes) == ({"memset": 23}, {})


@on_host("folded-gcc", "folded-lld")
def test_folded_functions_are_marked_and_aliases_are_not(program):
    both = f"[cd][re]*it@{program.name}"
    run = stat(["credit", "debit", "import", "export", "balance", "audit", both], "--", program)
    assert run.causes == {name: f"shares its code with {other}" for name, other in (
        ("credit", "debit"), ("debit", "credit"), ("import", "export"), ("export", "import"))}
    assert run.calls["debit"] == run.calls["audit"] == 23


@host
def test_folded_functions_without_dwarf():
    for build, marked in ("gcc", {"debit"}), ("lld", {"debit", "audit"}):
        run = stat(["debit", "audit"], "--", PROGRAMS / f"folded-{build}-bare")
        assert set(run.causes) == marked


def check_ifuncs(*target):
    sized = [word for name in ("memcmp", "memset", "memcpy")
             for word in ("-e", f"elwfp:{name}", "--filter", "dx == 1234")]
    run = count(*events(["own", "pi[c]ked"]), *sized, *target)
    assert run.counts == [20] * 5
    assert ["inexact" in row for row in run.rows] == [False] * 4 + [True]
    return run


@on_host("ifuncs", in_guest=["ifuncs"])
def test_ifuncs_in_a_launched_command(program):
    check_ifuncs("--", program)


@host
def test_ifuncs_in_a_running_process(workload):
    running = workload(IFUNCS, "wait")
    matched = f"elwfp:own: matched own in {IFUNCS}, at 1 site\n"
    assert matched in check_ifuncs("-v", *running.drive()).stderr
    assert stat(["gettimeofday"], *running.drive()).calls == {"gettimeofday": 20}


@host
def test_an_ifunc_that_chooses_another_files_function_is_marked(workload):
    assert stat(["borrowed"], "--", IFUNCS).causes == {
        "borrowed": "it may choose another file's getppid, which is not counted"}
    run = stat(["borrowed"], *workload(IFUNCS, "wait").drive())
    assert run.calls == {"borrowed": 20}
    assert run.causes == {"borrowed": "shares its code with another file's getppid"}


@host
def test_ifuncs_are_timed():
    rows = latency(*events(["own", "picked"]), "--", IFUNCS).rows
    assert [tally(row) for row in rows.values()] == [{"timed": 20}] * 2
    assert stat(["memmove@libc"], "--", IFUNCS).causes == {
        "memmove@libc": "shares its code with memcpy"}


@host
def test_a_bare_name_is_not_the_standard_librarys_method():
    # std::ostream::write is left out. The C library's is called once, to print the report.
    run = stat(["write", "write@libc", "stage::write"], "--", PROGRAMS / "classes-gcc-O2")
    assert run.calls == {"write": 11, "write@libc": 1, "stage::write": 10}
