# SPDX-License-Identifier: GPL-2.0
"""perf nee bench. The hook waits by the clock, so load can only make it longer."""

import csv
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import TIMEOUT, TOOL_FAILED, json_lines, perf, refusal
from hooks import CALLS, DELAY, DELAY_NS, HOLDER, LONG_DELAY_NS, PORT, RARE

SHORT = ("-n", 240, "-r", 6)
KEPT = 216


def bench(*arguments, **options):
    return perf("nee", "bench", *SHORT, *arguments, **options)


def rows(*arguments, **options):
    return json_lines(bench("--json", *arguments, **options).stdout)


def assert_is_the_delay(row):
    assert row["workload"] == "getppid" and row["fired"]
    assert row["programs"] == ["delay_every_getppid"]
    assert row["baseline"]["p50_ns"] < DELAY_NS <= row["attached"]["p50_ns"] < LONG_DELAY_NS
    assert row["attached"]["p99_ns"] >= LONG_DELAY_NS
    assert 0.9 * DELAY_NS < row["typical_low_ns"] <= row["typical_ns"] <= row["typical_high_ns"]
    # One call in twenty is long, and the mean has those too.
    assert row["added_low_ns"] <= row["added_ns"] <= row["added_high_ns"]
    assert row["attached"]["mean_ns"] > DELAY_NS + LONG_DELAY_NS / 40


@pytest.fixture
def pins():
    folder = Path(tempfile.mkdtemp(dir="/sys/fs/bpf"))
    yield folder
    shutil.rmtree(folder)


def test_an_object_is_measured_on_the_workload_that_fires_it():
    [row] = rows("--bpf", DELAY, "--cpu", 0, "--save", "samples.csv", "--max-overhead", "1000ms")
    assert_is_the_delay(row)
    assert (row["hook"], row["cpu"], row["sched_fifo"]) == (str(DELAY), 0, True)

    saved = list(csv.DictReader(Path("samples.csv").read_text().splitlines()))
    for state, key in (("detached", "baseline"), ("attached", "attached")):
        times = sorted(int(line["ns"]) for line in saved if line["state"] == state)
        assert row[key] == {"samples": KEPT, "p50_ns": times[107], "p99_ns": times[213],
                            "mean_ns": pytest.approx(sum(times) / KEPT, abs=0.01)}
        assert len(times) == KEPT


@pytest.mark.parametrize("limit", ["100us", pytest.param("10%", marks=pytest.mark.slow)])
def test_too_much_overhead_is_status_1(limit):
    result = bench("getppid", "--bpf", DELAY, "--max-overhead", limit, status=1)
    assert "95% confidence interval" in result.stdout
    assert "fired: delay_every_getppid" in result.stdout
    assert "--max-overhead allows" in result.stderr


@pytest.mark.host
@pytest.mark.skipif(os.geteuid(), reason="BPF needs root")
def test_a_cost_that_falls_on_few_calls_is_in_the_mean():
    run = perf("nee", "bench", "--json", "-n", 5000, "--bpf", RARE, "--max-overhead", "2us",
               status=1)
    [row] = json_lines(run.stdout)
    assert row["typical_ns"] < 2000 < row["added_ns"] and row["attached"]["mean_ns"] > 8000


@pytest.mark.host
def test_the_rounds_are_repeated_only_while_the_limit_is_in_doubt():
    assert rows("getppid", "--max-overhead", "1000ms")[0]["rounds"] == 6
    [row] = rows("getppid", "--max-overhead", "0", status=None)
    in_doubt = max(row["added_low_ns"], row["typical_low_ns"]) < 0 < row["added_high_ns"]
    assert row["rounds"] == 30 or not in_doubt
    assert row["baseline"]["samples"] == row["rounds"] // 6 * KEPT


@pytest.mark.host
def test_a_file_in_the_first_format_is_a_baseline():
    lines = [f"getppid,none,{state},{number},{1000 * number}\n"
             for state in ("detached", "attached") for number in range(1, 7)]
    Path("before.csv").write_text("workload,hook,state,round,ns\n" + "".join(lines))
    [row] = rows("--baseline", "before.csv", "--no-check")
    assert row["baseline"] == {"p50_ns": 3000, "p99_ns": 6000, "samples": 6, "mean_ns": 3500}


@pytest.mark.host
@pytest.mark.parametrize("separator", ";\t")
def test_a_baseline_from_a_spreadsheet(separator):
    lines = ["workload,hook,state,round,ns,note", ",,,,,",
             *(f"getppid,none,detached,{number},{1000 * number}," for number in range(1, 7))]
    text = "\n".join(lines).replace(",", separator)
    Path("before.csv").write_text(text)
    [row] = rows("--baseline", "before.csv", "--no-check")
    assert (row["baseline"]["samples"], row["baseline"]["mean_ns"]) == (6, 3500)
    Path("before.csv").write_text(text + "\ngetppid.,none,detached,1,5")
    assert "line 9 is not" in refusal("bench", "--baseline", "before.csv", "--no-check")


@pytest.mark.slow
def test_a_hook_that_never_fires_is_an_error():
    assert "never fired" in refusal("bench", "read", *SHORT, "--bpf", DELAY)


@pytest.mark.slow
def test_openat_and_read_reach_their_tracepoints():
    found = {row["workload"]: row["programs"] for row in rows("--bpf", CALLS)}
    assert found == {"openat": ["on_openat"], "read": ["on_read"]}


def test_xdp_gets_the_packet_that_was_asked_for():
    Path("frame").write_bytes(bytes(60))
    assert rows("--bpf", PORT, "--port", 4242)[0]["verdict"] == "XDP_DROP"
    assert rows("--bpf", PORT, "--packet", "frame")[0]["verdict"] == "XDP_PASS"


def test_a_saved_baseline_measures_the_hook_of_another(workload):
    [alone] = rows("getppid", "--save", "before.csv")
    assert alone["hook"] == "none" and alone["fired"] is None
    assert "never fired" in refusal("bench", *SHORT, "--baseline", "before.csv")

    text = Path("before.csv").read_text()
    saved = ("\ufeff" + text.upper() + "\n").replace("\n", "\r", 100).replace("\n", "\r\n")
    Path("before.csv").write_bytes(saved.encode())
    workload(HOLDER, DELAY)
    [row] = rows("--baseline", "before.csv")
    assert_is_the_delay(row)
    assert row["baseline"] == alone["baseline"]


@pytest.mark.slow
def test_commands_attach_and_detach(pins):
    [row] = rows("getppid", "--attach", f"{HOLDER} {DELAY} pin {pins}", "--detach", f"rm {pins}/*")
    assert_is_the_delay(row)
    assert not list(pins.iterdir())


@pytest.mark.slow
def test_a_detach_command_that_does_nothing_is_noticed(pins):
    assert "still fires" in refusal("bench", "getppid", *SHORT, "--detach", "true",
                                    "--attach", f"{HOLDER} {DELAY} pin {pins}")


@pytest.mark.slow
def test_an_interrupt_still_detaches(spawn):
    run = spawn("perf", "nee", "bench", "getppid", "-r", 1000, "--no-check", "--attach",
                "touch on; echo attached", "--detach", "rm on", stderr=subprocess.PIPE)
    assert run.stderr.readline() == "attached\n"
    run.send_signal(signal.SIGINT)
    assert run.wait(TIMEOUT) == TOOL_FAILED
    assert not Path("on").exists()


def test_hooks_has_every_kind():
    found = rows("--hooks")
    assert [row["hook"] for row in found] == ["tracepoint", "raw_tracepoint", "fentry", "fexit",
                                              "kprobe", "kretprobe", "uprobe", "lwfp"]
    assert all(row["fired"] and row["attached"]["samples"] == KEPT for row in found), found


@pytest.mark.slow
def test_a_kind_that_is_lacking_is_marked():
    script = "mount -t tmpfs none /sys/kernel/btf && perf nee bench --hooks -n 60 -r 6"
    text = subprocess.check_output(["unshare", "-m", "sh", "-c", script], text=True,
                                   timeout=TIMEOUT)
    lacking = [line for line in text.splitlines() if "not available" in line]
    assert [line.split()[0] for line in lacking] == ["fentry", "fexit"]
    assert "CONFIG_DEBUG_INFO_BTF" in lacking[0] and "\nlwfp " in text


@pytest.mark.slow
def test_what_a_user_may_not_do_is_said(as_nobody):
    result = bench("getppid", **as_nobody)
    assert "SCHED_FIFO is not permitted" in result.stderr and "no SCHED_FIFO" in result.stdout


@pytest.mark.host
@pytest.mark.parametrize("arguments, cause", [
    (["write"], "no workload 'write'"),
    (["-n", "5"], "need -n 100"),
    (["--cpu", "1000"], "CPU 1000"),
    (["--max-overhead", "fast"], "such as 50ns"),
    (["--attach", "true"], "need each other"),
    (["--hooks", "--bpf", "x"], "only one of"),
    (["--bpf", "missing.o"], "missing.o"),
    (["--baseline", "/etc/passwd"], "line 1 is not"),
    (["--no-check", "--attach", "exit 3", "--detach", "true"], "exited with 3"),
])
def test_bad_input(arguments, cause):
    assert cause in refusal("bench", *arguments)
