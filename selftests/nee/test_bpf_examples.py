# SPDX-License-Identifier: GPL-2.0
"""Each program of examples/bpf."""

import re
import socket
from pathlib import Path

from bpf_objects import CALLER, example, stat
from harness import NODE, TIMEOUT, TOOL_FAILED, own_count, perf, refusal
from recordings import record, samples

ON_LOOPBACK = ("--interface", "lo", "--")
HEADER_BYTES = 14 + 20 + 8


def test_openat_is_counted_by_name():
    run = stat("-e", "syscalls:sys_enter_openat", *example("openat_count"), "--",
               CALLER, "open", 500)
    assert run.counts == [500] and run.maps["opens"][0] == ("caller", 500)


def test_xdp_drops_one_port_and_passes_another():
    with socket.socket(type=socket.SOCK_DGRAM) as discard, \
            socket.socket(type=socket.SOCK_DGRAM) as other:
        for receiver, port in (discard, 9), (other, 0):
            receiver.bind(("127.0.0.1", port))
            receiver.settimeout(TIMEOUT)
        run = stat("-e", "duration_time", *example("xdp_drop"), *ON_LOOPBACK, "bash", "-c",
                   "echo drop >/dev/udp/127.0.0.1/9; echo drop >/dev/udp/127.0.0.1/9;"
                   f"echo pass >/dev/udp/127.0.0.1/{other.getsockname()[1]}")
        assert run.maps == {"dropped": [(0, {"packets": 2, "bytes": 2 * (HEADER_BYTES + 5)})]}
        assert other.recv(80) == b"pass\n"
        other.sendto(b"detached", discard.getsockname())
        assert discard.recv(80) == b"detached"


def test_the_unchecked_twin_is_refused_with_its_source_line():
    arguments = (*example("xdp_unchecked"), *ON_LOOPBACK, "true")
    line = refusal("stat", *arguments)
    source = (Path(__file__).parents[2] / "examples/bpf/xdp_drop.bpf.c").read_text().splitlines()
    read = "if (udp->dest != bpf_htons(PORT))"
    assert "the verifier refused drop_udp: invalid access to packet" in line
    assert f"xdp_drop.bpf.c:{source.index(chr(9) + read) + 1}: {read}" in line

    log = perf("nee", "stat", "-v", *arguments, status=TOOL_FAILED).stderr.splitlines()
    assert read in log[0] and any(line.startswith("processed ") for line in log[20:])


def test_the_policy_refuses_and_its_time_is_in_probe_reads():
    deep = Path(*"abcdefghijkl", "file")
    private = Path("nee-private/inner/file")
    for path in deep, private:
        path.parent.mkdir(parents=True)
        path.write_text("text\n")
    run = record("-g", "-e", "cpu-clock:k", "-F", 2000, *example("file_policy"), "--",
                 "sh", "-c", f"cat {private} {deep}; exec {CALLER} {deep} 10000")
    assert "Operation not permitted" in run.stderr and run.stdout.count("text") == 1
    assert " refused = 1\n" in run.stderr and private.read_text() == "text\n"

    in_policy = [stack for _, stack in samples() if any("check_folders" in name for name in stack)]
    reading = [stack for stack in in_policy if re.search("probe_read|nofault", " ".join(stack))]
    assert len(in_policy) >= 10 and len(reading) > len(in_policy) / 2


def test_a_program_runs_on_a_javascript_function(workload):
    node = workload(NODE, "score.js", 1000, "--wait")
    run = stat("-e", "elwfp:score", *example("jit_score"), *node.drive())
    assert run.maps == {"scored": [(0, {"calls": own_count(run.stdout), "items": 499500})]}
    assert run.counts == [10]
    node.finish()
