# SPDX-License-Identifier: GPL-2.0
"""An unmodified perf shows an enclave's frames, and then its host's."""

import re
from collections import Counter

import pytest

from enclaves import (CHECK_ACCOUNT, ENTRY, EXAMPLE, EXAMPLE_ELF, EXAMPLE_HOST, FIXTURES, GATE,
                      HOST, SPLIT, generated, hosting, needs_sgx, plain_samples)
from harness import perf
from recordings import DWARF, record, stacks_to_main, stock

pytestmark = needs_sgx
AUDIT = ("check_account", "audit_batch", *ENTRY)
SAMPLING = ("-e", "cpu-clock", "-F", 1000)


def test_a_probes_stack_is_joined_to_the_hosts():
    result = perf("nee", "record", *CHECK_ACCOUNT, *DWARF, "--", EXAMPLE, "-n", 2, "-s", 3, "-H")
    found = plain_samples()
    assert len(found) == 200 and "warning" not in result.stderr
    assert stacks_to_main(found) == {(*AUDIT, "__vdso_sgx_enter_enclave", *EXAMPLE_HOST[1:])}
    assert stock("evlist").split() == ["elwfp:check_account"]


def test_a_dump_that_ends_inside_the_enclave_is_marked_there():
    record(*CHECK_ACCOUNT, "--call-graph", "dwarf,8", "--", EXAMPLE, "-n", 1)
    assert {stack[:3] for _, stack in plain_samples()} == {(*AUDIT[:2], "[truncated]")}


def test_the_enclave_is_unwound_without_frame_pointers_under_g():
    record(*CHECK_ACCOUNT, "-g", "--", EXAMPLE, "-n", 1, "-t", 2)
    assert Counter(stack[:5] for _, stack in plain_samples()) == {(*AUDIT, GATE): 200}


def test_samples_land_in_the_enclave_with_their_stacks(workload):
    target = workload(EXAMPLE, "-w", "-m", "split", "-n", 150)
    record(*SAMPLING, *DWARF, "--image", EXAMPLE_ELF, *target.drive())
    stacks = [stack for _, stack in plain_samples() if set(stack) & set(SPLIT)]
    assert len(stacks) > 20
    for stack in stacks:
        leaf = next(name for name in stack if name in SPLIT)
        assert stack[stack.index(leaf):stack.index("main") + 1] == SPLIT[leaf] + EXAMPLE_HOST
    assert Counter(stack[0] for stack in stacks).most_common(1)[0][0] == "stretch_70"


def test_source_lines_and_annotation_with_the_default_event():
    record("--image", EXAMPLE_ELF, "--", EXAMPLE, "-m", "split", "-n", 100)
    assert len(stock("evlist").split()) == 1
    report = stock("report", "--stdio", "--dsos", "enclave.elf", "--sort", "sym,srcline")
    assert re.search(r"stretch_70 +enclave\.c:\d+", report)
    listing = stock("annotate", "--stdio", "-s", "stretch_70")
    assert sum(map(float, re.findall(r"^ +(\d+\.\d+) +: +[0-9a-f]+:", listing, re.M))) > 99
    assert "imul" in listing


def test_kernel_frames_stay_on_top(workload):
    target = workload(HOST, "sdk", "fault", **hosting())
    record("-e", "cpu-clock:k", "-c", 200000, *DWARF, *target.drive("1000"))
    stacks = [stack for _, stack in plain_samples() if "exc_invalid_op" in stack]
    # The rest come after the kernel has passed the fault on to the host.
    joined = [stack for stack in stacks if "faulting" in stack]
    assert joined
    for stack in joined:
        assert stack.index("exc_invalid_op") < stack.index("faulting") < stack.index("main")


def test_every_fault_that_goes_to_the_host_has_the_enclaves_frames(workload):
    target = workload(HOST, "sdk", "null", **hosting())
    record("-e", "exceptions:page_fault_user", "--filter", "address == 0", *DWARF,
           *target.drive("20"))
    found = plain_samples()
    assert len(found) == 20
    for _, stack in found:
        assert stack.index("exc_page_fault") < stack.index("reading_null") < stack.index("main")


def test_each_ssa_frame_is_unwound_in_turn(workload):
    target = workload(HOST, "oe", "fault", **hosting())
    record("-e", "elwfp:skip_fault", *DWARF, *target.drive("3"))
    found = plain_samples()
    assert len(found) == 3
    for _, stack in found:
        assert stack[:7] == ("skip_fault", *ENTRY, "faulting", *ENTRY, GATE)
        assert "handle_exception" in stack and "main" in stack


def test_a_handlers_second_stage_leads_on_to_the_faulting_code():
    record("-e", "elwfp:users_handler", *DWARF, *generated("sdk", crashes=2))
    found = plain_samples()
    assert len(found) == 2
    for _, stack in found:
        assert stack[:stack.index(GATE)] == ("users_handler", "second_stage", "faulting", "crash",
                                             "sgx_crash", "foreign_ecall", "enclave_entry")
        assert "main" in stack


def test_an_entry_probe_keeps_its_caller_without_unwind_tables():
    bare = FIXTURES / "bare.elf"
    record("-e", "elwfp:inner", *DWARF, "--image", bare, "--", HOST, input="1\n",
           **hosting(ENCLAVE=str(bare)))
    [(_, stack)] = plain_samples()
    assert stack[:4] == ("inner", "outer", *ENTRY) and "main" in stack


def test_a_simulations_stack_runs_through_its_entry():
    record(*SAMPLING, *DWARF, "--", HOST, "spin", "sdk", "simulate", "own-stack", input="40\n",
           **hosting())
    found = [sample for sample in plain_samples() if sample.stack[0] == "inner"]
    assert len(found) > 10
    assert stacks_to_main(found) == {
        ("inner", "outer", "enclave_main", "simulated_entry", "make_ecall", "main")}


@pytest.mark.parametrize("words", ["gramine own-enclu", "oe simulate"])
def test_a_listed_image_is_sampled(words):
    record(*SAMPLING, *DWARF, "--", HOST, "spin", *words.split(), input="40\n", **hosting())
    stacks = [stack for _, stack in plain_samples() if stack[0] == "inner"]
    assert len(stacks) > 10
    assert all(stack[1] == "outer" and "main" in stack for stack in stacks)


@pytest.mark.parametrize("image, probed, inlined, caller, source", [
    ("cxx.elf", "vault::Box<long>::seal", "wrap", "vault::store", "cxx.cpp"),
    ("rust.elf", "vault::keys::seal", "wrap", "vault::keys::store", "rust.rs")])
def test_names_lines_and_inlined_frames(image, probed, inlined, caller, source):
    if not (FIXTURES / image).exists() and image == "rust.elf":
        pytest.skip("there is no rustc")
    record("-e", f"elwfp:{probed}", *DWARF, "--", EXAMPLE, "-n", 1, FIXTURES / image)
    [(_, stack)] = plain_samples()
    assert tuple(name.split("(")[0] for name in stack[:4]) == (probed, caller, *ENTRY)
    assert "main" in stack
    script = perf("script", "-F", "ip,sym,srcline").stdout
    assert re.search(rf"{inlined}\b.*\n +{source}:\d+ \(inlined\)", script), script


def test_lost_records_cost_frames_but_never_give_wrong_ones(workload):
    target = workload(EXAMPLE, "-w", "-n", 5)
    # However fast the tool is, it misses some while it is stopped.
    stall = "kill -STOP $PPID; { sleep 0.1; kill -CONT $PPID; } &"
    result = record(*CHECK_ACCOUNT, "-e", "elwfp:audit_batch", "--call-graph", "dwarf,8192",
                    "-m", 4, "--image", EXAMPLE_ELF, *target.drive(first=stall))
    found = plain_samples()
    lost = int(re.search(r"lost (\d+) samples", result.stderr)[1])
    assert len(found) + lost >= 505 > len(found)
    for event, stack in found:
        inside = stack[:stack.index(GATE)]
        whole = AUDIT[AUDIT.index(event.split(":")[1]):]
        assert inside in (whole, whole[:1])


def test_a_production_enclaves_host_is_still_profiled():
    result = record(*SAMPLING, *DWARF, "--", EXAMPLE, "-p", "-m", "split", "-n", 150)
    assert "a production enclave" in result.stderr and "DEBUG attribute" in result.stderr
    found = [sample for sample in plain_samples() if sample.stack[:2] == EXAMPLE_HOST[:2]]
    assert len(found) > 20 and stacks_to_main(found) == {EXAMPLE_HOST}


def test_an_enclave_with_no_known_image_is_pointed_out():
    result = record(*SAMPLING, "--", EXAMPLE, "-m", "split", "-n", 100)
    assert "pass its ELF file with --image" in result.stderr
    assert "sgx_enclave" in stock("report", "--stdio", "--sort", "dso")
