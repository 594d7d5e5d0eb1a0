# SPDX-License-Identifier: GPL-2.0
"""record and annotate of BPF programs that something else has loaded."""

import re

import pytest

from harness import perf, refusal
from hooks import HOLDER, KINDS, PARTS, sysctl
from recordings import record, samples, stock

FUNCTIONS = ("look_up_and_go_on", "read_the_task", "after_the_pid", "scramble")
CALLS = 4000


def summary(text):
    """The samples of each part of each program."""
    programs = re.findall(r"^(\w+) \(BPF program \d+\).*\n((?:  .*\n)+)", text, re.MULTILINE)
    return {name: {label: int(count) for count, label in re.findall(r"% +(\d+)  (.*)", lines)}
            for name, lines in programs}


def assert_profile(text, others=frozenset()):
    """Holds the summary to the stacks as an unmodified perf names them, and returns its names."""
    noise = re.compile(r"^bpf_prog_[0-9a-f]{16}_|(?<=^bpf_trampoline)_\d+$")
    stacks = [stack for _, stack in samples()]
    parts, found = summary(text), [[noise.sub("", name) for name in stack] for stack in stacks]
    assert set(parts) - others == {"look_up_and_go_on", "read_the_task", "after_the_pid"}, text
    assert parts["look_up_and_go_on"]["map look-ups: __htab_map_lookup_elem"]
    assert max(parts["read_the_task"].items(), key=lambda part: part[1])[0].startswith(
        "helper: bpf_probe_read_kernel")

    innermost = [next((name for name in stack if name in FUNCTIONS), None) for stack in found]
    for program in ("look_up_and_go_on", "read_the_task"):
        assert sum(parts[program].values()) == innermost.count(program)
    in_scramble = [stack[:3] for stack in found if stack[:1] == ["scramble"]]
    assert len(in_scramble) == parts["after_the_pid"]["own code: scramble"]
    assert ["scramble", "after_the_pid", "bpf_trampoline"] in in_scramble
    return {name for stack in stacks for name in stack if name.startswith("bpf_prog_")}


def test_programs_that_come_and_go_are_named_summarised_and_annotated():
    result = record("--bpf-prog", "all", "--", HOLDER, PARTS, "calls", CALLS)
    symbols = assert_profile(result.stderr)
    attributes = stock("evlist", "-v")
    assert re.search(r"sample_freq }: 997,.*exclude_user: 1", attributes), attributes
    assert ("cpu-clock:k is sampled" in result.stderr) == attributes.startswith("cpu-clock:k")

    text = perf("annotate", "--stdio", "--dsos", ",".join(symbols)).stdout
    listings = dict(re.findall(r"Disassembly of bpf_prog_\w{16}_(\w+) (.*?)(?=Percent|\Z)", text,
                               re.DOTALL))
    assert re.search(r"call\w* +.*bpf_probe_read_kernel", listings["read_the_task"])
    assert re.search(r"sink = sink \* 31 \+ value; // parts.bpf.c:\d+\n", listings["scramble"])
    assert "imul" in listings["scramble"] and "imul" not in listings["read_the_task"]
    shares = re.findall(r"^ +(\d+\.\d\d) +: +[0-9a-f]+:", listings["scramble"], re.MULTILINE)
    assert sum(map(float, shares)) == pytest.approx(100, abs=1)


@pytest.mark.slow
def test_programs_that_were_there_are_named_beside_their_trampoline(workload):
    holder = workload(HOLDER, PARTS)
    assert_profile(record("-g", "-e", "cycles:k", *holder.drive(CALLS)).stderr)


@pytest.mark.slow
def test_a_new_program_keeps_its_name_in_the_page_of_an_old_trampoline(workload):
    workload(HOLDER, KINDS)
    # These three of the old programs run too, at each open, read and exec.
    assert_profile(record("--bpf-prog", "all", "--", HOLDER, PARTS, "calls", CALLS).stderr,
                   others={"on_tracepoint", "on_event_by_ioctl", "on_raw_tracepoint"})


@pytest.mark.slow
def test_only_the_programs_that_were_named_are_summarised(workload):
    holder = workload(HOLDER, PARTS)
    text = record("--bpf-prog", "read_the_task", *holder.drive(CALLS)).stderr
    assert set(summary(text)) == {"read_the_task"}


@pytest.mark.parametrize("name, value", [
    ("kernel.kptr_restrict", "2"),
    pytest.param("net.core.bpf_jit_kallsyms", "0", marks=pytest.mark.slow),
    pytest.param("net.core.bpf_jit_harden", "1", marks=pytest.mark.slow),
])
def test_the_setting_that_hides_names_is_named(name, value):
    with sysctl(name, value):
        text = record("--bpf-prog", "all", "--", "true").stderr
    assert f"{name} is {value}, which hides" in text and text.count("try sysctl") == 1
    assert "no sample of CPU time fell in" in text


@pytest.mark.slow
def test_a_program_that_is_not_there_is_an_error():
    assert "the name 'absent'" in refusal("record", "--bpf-prog", "absent", "-a", "--", "true")
