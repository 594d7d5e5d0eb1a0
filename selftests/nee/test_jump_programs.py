# SPDX-License-Identifier: GPL-2.0
"""With a jump in every function that can have one, real programs compute what they do alone."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from backends import need
from harness import BUILD, TIMEOUT, count, perf
from runtimes import installed, versions

pytestmark = pytest.mark.host
BUILT = BUILD / "selftests/windows"
SOURCES = BUILD.parent / "selftests/windows"
JUMP = ("--backend", "jump")
TIMED = ("--latency",)
SCRIPT = ("--expose-gc", SOURCES / "churn.js")
WARM_SCRIPT = ("--perf-basic-prof", *SCRIPT)
CLASS = ("-Xmx64m", "-cp", BUILT, "Churn")
WARM_CLASS = ("-Xbatch", *CLASS)
SLOW = pytest.mark.slow
# Timing adds a jump at each exit.
counted_and_timed = pytest.mark.parametrize("mode", [(), TIMED], ids=["count", "latency"])
timed_if_slow = pytest.mark.parametrize("mode", [(), pytest.param(TIMED, marks=SLOW)],
                                        ids=["count", "latency"])
QUERIES = """
create table t(a integer primary key, b text, c real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000)
    insert into t select i, printf('%x', i * 2654435761 % 65536), i / 7.0 from n;
create index by_b on t(b);
select substr(b, 1, 1), count(*), round(avg(c), 3) from t group by 1 order by 1;
select json_group_array(s) from (select sum(a) over (order by b, a) s from t limit 5);
"""


def alone(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=TIMEOUT,
                          **options).stdout


def assert_unchanged(mode, event, *command, least, **options):
    """`least` is a number of calls that shows that the jumps were there."""
    run = count(*JUMP, *mode, "-e", event, "--", *command, **options)
    assert run.stdout == alone(*command, **options) != ""
    assert run.counts[0] >= least, run.rows
    return run


@counted_and_timed
def test_signals_exceptions_longjmp_cancellation_and_stack_overflow(mode):
    assert_unchanged(mode, "elwfp:*@unwinding", BUILT / "unwinding", least=6000)


@timed_if_slow
def test_the_same_through_libc_libstdcxx_and_the_unwinder(mode):
    assert_unchanged(mode, "elwfp:*", BUILT / "unwinding", least=100_000)


def test_an_exception_from_a_fault_finds_its_frame():
    run = count("-e", "elwfp:*@faults-thrown", "--", BUILT / "faults-thrown")
    assert run.stdout == "375 25\n"


@SLOW
@counted_and_timed
def test_gzip(mode):
    """It has no symbols, so its functions are named by the addresses in its unwind table."""
    gzip = installed("gzip")
    starts = re.findall(r"FDE .* pc=0*([0-9a-f]+)\.\.", alone("readelf", "-wf", gzip))
    entries = [f"elwfp:0x{start}@{gzip}" for start in starts]
    events = ["elwfp:*"] if mode else ["elwfp:*", *entries]
    Path("text").write_text("".join(f"{number * number:x}\n" for number in range(30_000)))
    expected = subprocess.run([gzip, "-9nc", "text"], capture_output=True, check=True).stdout
    # An event with no room for a jump fails the tool, once the command has run.
    run = count(*JUMP, *mode, "-e", ",".join(events), "--", gzip, "-9nk", "text", status=None)
    assert Path("text.gz").read_bytes() == expected and run.counts[0] > 0
    assert mode or (sum(filter(None, run.counts[1:])) > 10_000 and
                    run.counts.count(None) < len(entries) / 20)


@timed_if_slow
def test_sqlite(mode):
    assert_unchanged(mode, "elwfp:*@libsqlite3", installed("sqlite3"), ":memory:", input=QUERIES,
                     least=100_000)


@timed_if_slow
def test_by_default_each_of_sqlites_functions_has_the_count_that_uprobes_give(mode):
    need("uprobes", "bpf")
    command = (installed("sqlite3"), ":memory:")
    queries = QUERIES.replace("2000", "50")

    def calls(*options):
        run = perf("nee", "stat", "--json", "-o", "rows.json", "--by", "symbol", *options, "-e",
                   "elwfp:sqlite3*@libsqlite3", "--", *command, input=queries)
        assert run.stdout == alone(*command, input=queries)
        rows = map(json.loads, Path("rows.json").read_text().splitlines())
        # A uprobe cannot go on every first instruction.
        return {(row["symbol"], row["counter-value"]) for row in rows
                if "symbol" in row and "refused" not in row.get("why", "")}, run.stderr

    (ours, said), (theirs, _) = calls(*mode), calls(*mode, "--backend", "uprobe")
    assert len(theirs) > 1000 and ours >= theirs
    jumps, uprobes = map(int, re.search(r"used (\d+) jumps and (\d+) uprobes", said).groups())
    assert jumps > 3 * uprobes


@SLOW
@counted_and_timed
@pytest.mark.parametrize("event, program", [("elwfp:*", "unwinding"), ("elwfp:main.*", "churn-go")])
def test_the_defaults_jumps_through_signals_exceptions_and_preemption(mode, event, program):
    need("uprobes", "bpf")
    run = count(*mode, "-e", event, "--", BUILT / program)
    assert run.stdout == alone(BUILT / program) and run.counts[0] > 10_000


@timed_if_slow
def test_python(mode):
    assert_unchanged(mode, "elwfp:*@/usr/bin/python3", "/usr/bin/python3", SOURCES / "churn.py",
                     least=100_000)


@SLOW
@counted_and_timed
@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_pythons_trampolines(mode, version):
    python = installed(f"python{version}", version)
    run = assert_unchanged(mode, "elwfp:py::fold:*", python, SOURCES / "churn.py", least=3000)
    assert run.counts == [3000]


@timed_if_slow
def test_go_from_its_start(mode):
    assert_unchanged(mode, "elwfp:*@churn-go", BUILT / "churn-go", least=100_000)


@counted_and_timed
def test_go_whose_goroutines_are_preempted(mode, spawn):
    go = spawn(BUILT / "churn-go", "busy")
    assert go.stdout.readline() == "busy\n"
    for _ in range(3):
        run = count(*JUMP, *mode, "-e", "elwfp:main.*", "-p", go.pid, "--", "sleep", "0.1")
        assert run.counts[0] is not None
    assert go.communicate(timeout=TIMEOUT)[0] == alone(BUILT / "churn-go")


@pytest.fixture
def assert_unchanged_when_warm(workload):
    """Attaches to a runtime that waits, so that its compiled code is armed however slow that is."""
    def check(mode, event, *command):
        runtime = workload(*command)
        try:
            run = count(*JUMP, *mode, "-e", event, *runtime.drive())
            assert runtime.finish() == ""
        finally:
            Path(f"/tmp/perf-{runtime.pid}.map").unlink(missing_ok=True)
        plain = [word for word in command if word != "--perf-basic-prof"]
        assert "READY\n" + run.stdout == alone(*plain, input="")
        assert run.counts[0] >= 10_000, run.rows
    return check


@counted_and_timed
@pytest.mark.parametrize("version", versions("20", "22", "24"))
def test_javascript_and_wasm_through_collection_and_deoptimisation(assert_unchanged_when_warm, mode,
                                                                   version):
    assert_unchanged_when_warm(mode, "elwfp:JS:*", installed("node", version), *WARM_SCRIPT)


@SLOW
@pytest.mark.parametrize("version", ["20", "24"])
def test_javascript_under_v8s_own_profiler(assert_unchanged_when_warm, version):
    assert_unchanged_when_warm(TIMED, "elwfp:JS:*", installed("node", version), "--cpu-prof",
                               "--cpu-prof-interval=100", *WARM_SCRIPT)


@SLOW
@counted_and_timed
def test_node_itself(mode):
    assert_unchanged(mode, "elwfp:*@node", installed("node"), *SCRIPT, input="", least=1_000_000)


@counted_and_timed
@pytest.mark.parametrize("version", versions("17", "21", "25"))
def test_java_through_collection_and_deoptimisation(assert_unchanged_when_warm, mode, version):
    assert_unchanged_when_warm(mode, "elwfp:*@hotspot", installed("java", version), *WARM_CLASS)


@SLOW
@pytest.mark.parametrize("version", ["17", "25"])
def test_java_under_the_flight_recorder(assert_unchanged_when_warm, version):
    samples = "+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period=1ms"
    assert_unchanged_when_warm(TIMED, "elwfp:*@hotspot", installed("java", version),
                               "-Xlog:jfr+startup=off",
                               f"-XX:StartFlightRecording:settings=none,{samples}", *WARM_CLASS)


@SLOW
@counted_and_timed
def test_the_jvm_itself(assert_unchanged_when_warm, mode):
    assert_unchanged_when_warm(mode, "elwfp:*@libjvm", installed("java"), *CLASS)


@SLOW
def test_pythons_template_of_a_trampoline_is_left_alone():
    python = installed("python3.12", "3.12")
    run = count("-e", "elwfp:_Py_trampoline_func_start,elwfp:py::fold:*", "--", python,
                SOURCES / "churn.py")
    assert run.stdout == alone(python, SOURCES / "churn.py") and run.counts == [0, 3000]


@pytest.mark.parametrize("program", ["copies", "copies-fixed", "copies-unoptimised"])
def test_code_that_its_program_copies_gets_a_debug_register(program):
    events = "elwfp:by_memcpy,elwfp:by_loads,elwfp:between_labels,elwfp:only_called"
    run = count("-e", events, "--", BUILT / program)
    assert run.stdout == alone(BUILT / program) and run.counts == [1, 1, 1, 1]
    assert run.stderr.count("used 1 debug register") == 3, run.stderr
