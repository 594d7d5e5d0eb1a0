# SPDX-License-Identifier: GPL-2.0
"""usdt: events find their sites wherever the code is, and keep its semaphores right."""

import re
import shlex
import signal

import pytest

from enclaves import EXAMPLE, loader_counts, needs_sgx
from harness import LOADER, TIMEOUT, TOOL_FAILED, Workload, count, own_count, perf, refusal
from usdt import FIXTURES, GUARDED, LIBRARY, SERVER, SHAPES, listed

BARE_SERVER = FIXTURES / "server-bare"
IMAGE = FIXTURES / "image.so"
ENCLAVE = FIXTURES / "enclave.elf"


@pytest.fixture
def attach(spawn):
    """Starts a tracer, which ends with its input. Two cannot share a jump."""
    return lambda target, *options: Workload(spawn(
        "perf", "nee", "stat", "--backend", "lwfp", *GUARDED, "-o", "/dev/null", *options,
        "-p", target.pid, "--", "sh", "-c", "echo READY; exec cat"))


def counts_with_tracers(attach, target, *options):
    """The semaphore's counts as two tracers come, one leaves, and the other is killed."""
    def semaphore():
        site, = listed("-p", target.pid, *options, "test:guarded")
        return site["semaphore_count"]

    counts = [semaphore()]
    first = attach(target, *options)
    counts.append(semaphore())
    second = attach(target, *options)
    counts.append(semaphore())
    first.finish()
    counts.append(semaphore())
    second.process.kill()
    assert second.process.wait(TIMEOUT) == -signal.SIGKILL
    return counts + [semaphore()]


def test_names_globs_and_perfs_spelling():
    events = {"usdt:shape:inlined": 3, "sdt_shape:inlined": 3, "%sdt_shape:tls": 2,
              "USDT:Shape:NONE": 1, "usdt:*:t[wl]*": 5, "usdt:shape:twin@shapes-gcc": 2}
    result = count("-e", ",".join(events), "-e", "usdt:shape:*", "--", SHAPES)
    assert result.counts == [*events.values(), len(result.stdout.splitlines())]
    assert [row[2] for row in result.rows[:-1]] == list(events) and not result.stderr


@pytest.mark.slow
def test_an_unknown_probe_fails_with_the_nearest(workload):
    target = workload(SERVER)
    for event, advice in {
            "usdt:test:gaurded": "did you mean 'test:guarded'?",
            "usdt:elsewhere:guarded": "did you mean 'test:guarded'?",
            "usdt:no:such*": "see perf nee usdt",
            "usdt:test:guarded@libc": "no USDT probes",
            "usdt:guarded": "expected usdt:PROVIDER:NAME"}.items():
        assert advice in refusal("stat", "-e", event, "-p", target.pid)
    assert target.ask("3") == "guarded: 0 calls\n"


@pytest.mark.slow
def test_a_probe_that_never_came_fails_at_the_end():
    result = count(*GUARDED, "--", BARE_SERVER, input="", status=TOOL_FAILED)
    assert "the code has no USDT probes" in result.stderr


@pytest.mark.slow
def test_a_filter_takes_arguments_by_name():
    result = count(*GUARDED, "--filter", "arg1 >= 3 && arg2 != 1010", "--", SERVER, input="10\n")
    assert result.counts == [6]


@pytest.mark.parametrize("program, setup", [
    ("server-pie", ""), pytest.param("server-no-pie", "", marks=pytest.mark.slow),
    pytest.param("server-bare", f"open={LIBRARY}", marks=pytest.mark.slow)],
    ids=["pie", "no-pie", "library"])
def test_a_files_semaphore_follows_its_tracers(workload, attach, program, setup):
    target = workload(FIXTURES / program)
    target.ask(setup)
    assert counts_with_tracers(attach, target) == [0, 1, 2, 1, 0]
    assert target.ask("5") == "guarded: 0 calls\n"
    result = count(*GUARDED, *target.drive("5"))
    assert result.counts == [own_count(result.stdout)] == [5]


@pytest.mark.slow
def test_an_images_semaphore_follows_its_tracers(workload, attach):
    target = workload(LOADER, "--wait", IMAGE)
    assert counts_with_tracers(attach, target, "--image", IMAGE) == [0, 1, 2, 1, 0]
    assert own_count(target.finish()) == 0


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wx", "memfd"])
def test_an_image_is_counted_from_its_first_hit(way):
    result = count(*GUARDED, "--image", IMAGE, "--", LOADER, "--map", way, "--calls", 9,
                   IMAGE, IMAGE)
    assert result.counts == [own_count(result.stdout)] == [18] and not result.stderr


@pytest.mark.slow
@needs_sgx
def test_an_enclaves_semaphore_follows_its_tracers(workload, attach):
    target = workload(EXAMPLE, "-w", ENCLAVE)
    assert counts_with_tracers(attach, target, "--image", ENCLAVE) == [0, 1, 2, 1, 0]
    assert loader_counts(target.finish())["calls"] == 0


@pytest.mark.slow
@needs_sgx
def test_an_enclave_is_counted_from_its_first_hit():
    result = count(*GUARDED, "--image", ENCLAVE, "--", EXAMPLE, "-t", 2, "-n", 4, ENCLAVE)
    assert result.counts == [loader_counts(result.stdout)["calls"]] == [24] and not result.stderr


@pytest.mark.slow
@needs_sgx
def test_a_production_enclave_is_refused():
    result = count(*GUARDED, "--image", ENCLAVE, "--", EXAMPLE, "-p", "-n", 1, ENCLAVE,
                   status=TOOL_FAILED)
    assert "production" in result.stderr and loader_counts(result.stdout)["calls"] == 0


@pytest.mark.parametrize("library", [LIBRARY, FIXTURES / "libguarded-lld.so"], ids=["bfd", "lld"])
def test_a_library_is_followed_as_it_comes_and_goes(library):
    # Each load fires once more, in the library's constructor.
    script = f"open={library} 10 close open={library} 20 close memfd={library} 30 fork=4\n"
    result = count(*GUARDED, "--", BARE_SERVER, input=script)
    assert result.counts == [own_count(result.stdout)] == [67] and not result.stderr


@pytest.mark.slow
def test_with_a_pid_a_later_library_needs_wait(workload):
    target = workload(BARE_SERVER)
    assert "--wait" in refusal("stat", *GUARDED, "-p", target.pid)
    result = count(*GUARDED, "--wait", *target.drive(f"open={LIBRARY} 2 close memfd={LIBRARY} 3"))
    assert result.counts == [own_count(result.stdout)] == [7] and not result.stderr
    assert target.ask("5") == "guarded: 0 calls\n"
    result = count(*GUARDED, *target.drive("4"))
    assert result.counts == [own_count(result.stdout)] == [4]


def test_only_the_named_process_is_touched(workload):
    target, other = workload(SERVER), workload(SERVER)
    ask_other, ask_target = (shlex.join(map(str, each.drive(times)[3:]))
                             for each, times in ((other, 100), (target, 7)))
    result = count(*GUARDED, "-p", target.pid, "--", "sh", "-c", f"{ask_other}; {ask_target}")
    assert result.stdout == "guarded: 0 calls\nguarded: 7 calls\n" and result.counts == [7]


@pytest.mark.slow
def test_a_child_that_is_not_followed_has_its_semaphore_lowered():
    result = count(*GUARDED, "--no-inherit", "--", SERVER, input="3 fork=50\n")
    assert result.counts == [own_count(result.stdout)] == [3]


def test_record_has_a_sample_for_each_hit():
    result = perf("nee", "record", *GUARDED, "--", SERVER, input="12\n")
    samples = perf("script", "-F", "event,ip,sym").stdout
    assert len(re.findall(r"usdt:test:guarded: +\w+ fire$", samples, re.MULTILINE)) == 12
    assert own_count(result.stdout) == 12
