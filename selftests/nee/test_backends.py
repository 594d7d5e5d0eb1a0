# SPDX-License-Identifier: GPL-2.0
"""Every back end gives the same counts, arguments and stacks."""

import itertools
import re
import time
from collections import Counter

import pytest

from backends import HAZARDS, on, option, warnings
from harness import PUPPET, SHAPES, TIMEOUT, count, own_count
from latencies import latency, tally
from recordings import DWARF, OUT_TO_MAIN, loading, record, samples, stacks_to_main
from runtimes import JIT
from traces import CALLER, CALLER_DWARF, column, trace
from usdt import FIXTURES, GUARDED, LIBRARY, SERVER

ALL = ("jump", "lwfp", "uprobe", "breakpoint")
IN_FILES = ("jump", "lwfp", "uprobe")
ANYWHERE = ("jump", "lwfp", "breakpoint")
HOT = ("-e", "elwfp:hot")
STEP = ("-e", "elwfp:step@caller", "--fetch", "i=%di:s64")
PAIRS = list(itertools.product([0, 1, -1, 7, 64, 255, -128, 1 << 31, -1 << 63], repeat=2))


def is_clean(run):
    return not warnings(run) and "inexact" not in run.stderr


@pytest.fixture
def backend(request):
    return option(request.param)


@on(*ALL)
def test_a_command_is_counted_from_its_first_call_through_threads_fork_and_exec(backend):
    script = '"$0" "call hot 3" "threads 10" "fork hot 5"; exec "$0" "call hot 7"'
    run = count(*backend, *HOT, "--", "sh", "-c", script, PUPPET)
    assert run.counts == [own_count(run.stdout)] == [55] and is_clean(run)


@on("lwfp", "uprobe", "breakpoint")
def test_no_inherit_leaves_children_out(backend):
    assert count(*backend, *HOT, "-i", "--", PUPPET, "threads 2", "fork hot 5").counts == [8]


@on(*ALL)
def test_a_running_process_and_its_new_threads(backend, puppet):
    run = count(*backend, *HOT, *puppet.drive("call hot 3; threads 100"))
    assert run.counts == [own_count(run.stdout)] == [403] and is_clean(run)
    puppet.assert_unharmed()


@pytest.mark.slow
def test_the_tools_exit_never_overtakes_the_removal_of_a_uprobe(puppet):
    for _ in range(50):
        assert count("--backend", "uprobe", *HOT, *puppet.drive("threads 10")).counts == [40]
        puppet.assert_unharmed()


@on(*ALL)
def test_threads_that_start_while_attaching(backend, puppet):
    puppet.ask("start-relay")
    run = count(*backend, *HOT, *puppet.drive("relay 200"))
    assert run.counts == [own_count(run.stdout)] == [200]


@pytest.mark.host
def test_no_attachment_misses_a_thread_that_is_being_started(puppet):
    """Only about one attachment in fifty meets a thread as it starts or ends."""
    backend = option("breakpoint")
    puppet.ask("start-relay")
    for _ in range(250):
        assert count(*backend, *HOT, *puppet.drive("relay 5")).counts == [5]


@on(*ALL)
def test_an_address_is_one_mapping_of_its_file(backend, puppet):
    run = count(*backend, "-e", f"elwfp:{puppet.hot:#x}",
                *puppet.drive("map-twin; call twin 4; call hot 2"))
    assert run.counts == [2]


@on(*ALL)
def test_a_library_that_comes_and_goes(backend):
    order = f"dlopen {SHAPES} 6"
    run = count(*backend, "-e", "elwfp:exercise", "--", PUPPET, order, order)
    assert run.counts == [12] and is_clean(run)


@on(*ALL)
def test_a_process_whose_first_thread_has_exited(backend, workload):
    target = workload(HAZARDS, "headless")
    script = 'cd /proc/$1/task/$(ls /proc/$1/task | grep -vx $1)/fd; exec <1; echo pairs >0; read a'
    run = count(*backend, "-e", "elwfp:pair", "-p", target.pid, "--", "sh", "-c", script, "sh",
                target.pid)
    assert run.counts == [len(PAIRS)]


@on(*ANYWHERE)
def test_generated_code(backend, workload):
    jit = workload(JIT, "perf-map", "plain 1 made", "plain 2 other", "wait", "call 1 9", "call 2 1",
                   "wait")
    assert count(*backend, "-e", "elwfp:made", *jit.drive()).counts == [9]


@on(*ANYWHERE)
def test_a_launched_runtime_is_counted_from_its_first_call(backend):
    run = count(*backend, "-e", "elwfp:f,elwfp:g", "--", JIT, "perf-map", "plain 0 f", "call 0 1",
                "plain 1 f", "call 1 20", "plain 0 g", "call 0 300", "plain 1 other", "call 1 5")
    assert run.counts == [21, 300] and is_clean(run)


@on(*IN_FILES)
def test_usdt_semaphores_go_up_and_come_down(backend, workload):
    server = workload(SERVER)
    run = count(*backend, *GUARDED, *server.drive("5"))
    assert run.counts == [own_count(run.stdout)] == [5]
    assert own_count(server.ask("5")) == 0


@on(*IN_FILES)
def test_a_semaphore_is_up_for_a_constructor_and_in_a_child(backend):
    run = count(*backend, *GUARDED, "--", SERVER, input=f"2 fork=3 open={LIBRARY} 4\n")
    assert run.counts == [own_count(run.stdout)] == [10] and is_clean(run)


@pytest.mark.parametrize("linker", ["lld", "mold"])
@on(*IN_FILES)
def test_semaphores_where_relro_and_data_share_a_page(backend, linker, workload):
    program, library = FIXTURES / f"server-{linker}", FIXTURES / f"libguarded-{linker}.so"
    run = count(*backend, *GUARDED, "--", program, input=f"2 fork=3 open={library} 4\n")
    assert (run.counts, run.inexact) == ([own_count(run.stdout)], [False]) and run.counts == [10]

    tool = workload("perf", "nee", "stat", *backend, *GUARDED, "--", program)
    assert own_count(tool.ask("5")) == 5
    tool.process.kill()
    deadline = time.monotonic() + TIMEOUT
    while own_count(tool.ask("5")):
        assert time.monotonic() < deadline


@on(*ALL)
def test_verbose_says_what_matched(backend):
    run = count(*backend, "-v", "-e", "elwfp:pai[r]", "--", HAZARDS, "pairs")
    assert f"elwfp:pai[r]: matched pair in {HAZARDS}, at 1 site" in run.stderr


def unsigned(value):
    return value % (1 << 64)


FILTERS = {
    "di + si == 8 || di - si == 1 || di * si == 49":
        lambda a, b: a + b == 8 or unsigned(a - b) == 1 or unsigned(a * b) == 49,
    "(di & si) != 0 && (di | 1) != (si ^ 6) && !(~di == -si)":
        lambda a, b: a & b and a | 1 != b ^ 6 and unsigned(~a) != unsigned(-b),
    "di << si > 200 || di >> si >= 127":
        lambda a, b: unsigned(a << (b & 63)) > 200 or unsigned(a) >> (b & 63) >= 127,
    "di < si && di <= 255": lambda a, b: unsigned(a) < unsigned(b) and unsigned(a) <= 255,
    "di:s64 < si:s64 && di:s64 >= -1 || di:s64 >> 1 > si:s64 && si:s64 <= 0":
        lambda a, b: -1 <= a < b or (a >> 1 > b and b <= 0),
    "di:s8 == -1 && si:u8 == 128 || di:s32 < 0 && si:u32 == 0":
        lambda a, b: (a % 256 == 255 and b % 256 == 128) or (a >> 31 & 1 and not b % (1 << 32)),
}


@on(*ALL)
def test_every_operator_of_a_filter(backend):
    # Three at a time, for the sake of the debug registers.
    for texts in list(FILTERS)[:3], list(FILTERS)[3:]:
        events = [word for text in texts for word in ("-e", "elwfp:pair", "--filter", text)]
        assert count(*backend, *events, "--", HAZARDS, "pairs").counts == [
            sum(bool(FILTERS[text](*pair)) for pair in PAIRS) for text in texts]


@on(*ALL)
def test_filters_on_strings_and_fetched_values(backend):
    run = trace(*backend, *STEP, "--fetch", "s=%si:string,flags=%dx:s32,level=@level:s32",
                "--filter", 's == "an even number" && flags != 0 && i > 2', "--", CALLER,
                "steps", 11)
    assert run.values == [{"i": i, "s": "an even number", "flags": i % 3, "level": -7}
                          for i in (4, 8, 10)]


@on(*ALL)
def test_unreadable_memory(backend):
    run = trace(*backend, *STEP, "--fetch", "s=+0(%si):string,c=+0(%si):char[2]", "--", CALLER,
                "strings")
    assert column(run, "s")[1:6] == [None, None, None, "x" * 1000, "xx"]
    assert column(run, "c")[:6] == ['"q', None, None, "xx", "xx", "xx"]
    # A debug register's BPF cannot wait for a page.
    assert column(run, "s")[6] == (None if "breakpoint" in backend else "paged in")

    run = count(*backend, *STEP, "--filter", 'i < 6 && si != 0 && si == "xx"', "--", CALLER,
                "strings")
    assert run.counts == [1] and "1 hits were not counted" in run.stderr


@on(*ALL)
def test_parameters_and_results(backend):
    run = trace(*backend, "-e", "elwfp:step@caller-dwarf,elwfp:step@caller-dwarf%return", "--",
                CALLER_DWARF, "steps", 2)
    assert [list(values.values()) for values in run.values] == [
        [0, "an even number", 0], [0], [1, "odd", 1], [-1]]


@on(*ALL)
def test_hits_of_many_threads_come_in_order(backend):
    run = trace(*backend, *STEP, "--", CALLER, "relay", 25)
    assert column(run, "i") == list(range(100)) and len({hit["tid"] for hit in run.hits}) == 4


@on(*ALL)
def test_latency(backend):
    run = latency(*backend, "-e", "elwfp:recurse", "--", HAZARDS, "recurse")
    assert tally(run.rows["recurse"]) == {"timed": 3}


@pytest.mark.parametrize("graph", ["fp", "dwarf"])
@on(*ALL)
def test_stacks_and_recorded_arguments(backend, graph):
    record(*backend, "-e", "elwfp:recurse", "--call-graph", graph, "--", HAZARDS, "recurse")
    found = samples()
    assert [sample.event for sample in found] == ["elwfp:recurse"] * 3
    assert stacks_to_main(found) == {("recurse",) * depth + ("obey", "main") for depth in (1, 2, 3)}
    assert re.findall(rb'{"depth": (\d)}', open("perf.data", "rb").read()) == [b"2", b"1", b"0"]


@on(*ANYWHERE)
def test_stacks_from_a_loaded_image(backend):
    run = record(*backend, "-e", "elwfp:parse", *DWARF, "-m", "1M",
                 *loading("image.so", "--calls", 20, "--work", 1))
    found = samples()
    assert (len(found), stacks_to_main(found)) == (20, {OUT_TO_MAIN[1:]}) and is_clean(run)


@pytest.mark.parametrize("arguments", [[], ["--no-args"]], ids=["args", "no-args"])
@on(*ALL)
def test_recording_two_probes_of_a_running_process(backend, arguments, workload):
    record(*backend, *arguments, "-e", "elwfp:pair,elwfp:recurse,cpu-clock:u",
           *workload(HAZARDS).drive("recurse"))
    events = Counter(sample.event for sample in samples())
    assert (events["elwfp:recurse"], events["elwfp:pair"]) == (3, 0)


@on(*ALL)
def test_one_sample_in_n(backend):
    # LWFP keeps a period for each CPU.
    record(*backend, "-e", "elwfp:pair", "-c", 10, "--", "taskset", "-c", 0, HAZARDS, "pairs")
    assert len(samples()) == len(PAIRS) // 10


@on(*ALL)
def test_samples_that_do_not_fit_are_counted(backend):
    run = record(*backend, "-e", "elwfp:step@caller", "--call-graph", "dwarf,1024", "-m", 1, "--",
                 CALLER, "steps", 3000)
    lost = re.search(r"lost (\d+) samples", run.stderr)
    assert len(samples()) + (int(lost[1]) if lost else 0) == 3000


@on(*ALL)
def test_signals_and_the_exit_status_pass_through(backend):
    run = count(*backend, "-e", "elwfp:pair", "--", HAZARDS, "signals", "unknown", status=2)
    assert run.counts == [own_count(run.stdout)] == [2]
