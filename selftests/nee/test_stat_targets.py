# SPDX-License-Identifier: GPL-2.0
"""Which processes and threads perf nee stat counts, and how a run ends."""

import os
import signal
import subprocess

import pytest

from harness import PUPPET, SHAPES, TIMEOUT, TOOL_FAILED, count, own_count, perf


def test_launched_program_is_counted_from_its_first_call():
    run = count("-e", "elwfp:hot,lwfp:main", "--", PUPPET, "call hot 1000", "threads 500")
    assert run.counts == [own_count(run.stdout), 1] == [3000, 1]
    assert run.stderr == ""


def test_attached_count_equals_a_hardware_breakpoint(puppet):
    run = count("-e", f"elwfp:hot,mem:{puppet.hot + 7:#x}:x,elwfp:{puppet.hot + 5:#x}",
                *puppet.drive("call hot 11; threads 50"))
    assert run.counts == [own_count(run.stdout)] * 3 == [211] * 3
    puppet.assert_unharmed()


def test_command_beside_a_pid_is_not_measured(puppet):
    run = count("-e", "elwfp:hot", "-p", puppet.pid, "--", PUPPET, "call hot 9")
    assert (run.counts, own_count(run.stdout)) == ([0], 9)


def test_threads_that_start_while_we_attach_are_counted_once(puppet):
    puppet.ask("start-relay")
    for _ in range(3):
        run = count("-e", "elwfp:hot,elwfp:hot_alias", *puppet.drive("relay 20"))
        assert run.counts == [20, 20]


def test_library_is_counted_each_time_it_is_opened():
    run = count("-e", "elwfp:exercise", "--", PUPPET, f"dlopen {SHAPES} 7", f"dlopen {SHAPES} 5")
    assert (run.counts, run.stderr) == ([12], "")


@pytest.mark.parametrize("option, expected", [([], 147), (["--no-inherit"], 47)])
def test_forked_children(puppet, option, expected):
    run = count("-e", "elwfp:hot", *option, *puppet.drive("call hot 7; fork hot 100; threads 10"))
    assert run.counts == [expected]


@pytest.mark.parametrize("option, expected", [([], 33), (["--no-inherit"], 3)])
def test_programs_that_a_shell_runs(option, expected):
    script = f"{PUPPET} 'call hot 10'; ({PUPPET} 'fork hot 20'); exec {PUPPET} 'call hot 3'"
    assert count("-e", "elwfp:hot", *option, "--", "sh", "-c", script).counts == [expected]


def test_wait_arms_a_library_that_comes_later(puppet):
    run = count("-e", "elwfp:exercise", "--wait", *puppet.drive(f"dlopen {SHAPES} 8"))
    assert (run.counts, run.stderr) == ([8], "")


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -USR1 $$", 128 + signal.SIGUSR1)])
def test_exit_status_is_the_workloads(script, status):
    assert count("-e", "elwfp:malloc@libc", "--", "sh", "-c", script, status=status).counts[0] > 0


def test_missing_command_has_a_shells_status():
    run = perf("nee", "stat", "-e", "elwfp:hot", "--", "./absent", status=127)
    assert run.stderr == "perf nee: cannot run ./absent: No such file or directory\n"


def test_name_that_never_came_fails_at_the_end():
    run = count("-e", "elwfp:hot,elwfp:hto", "--", PUPPET, "call hot 4", status=TOOL_FAILED)
    assert [row[0] for row in run.rows] == ["4", "<not counted>"]
    assert "elwfp:hto: no code has that name; did you mean 'hot'" in run.stderr


def attach(spawn, puppet):
    """Returns the tool once it is counting, which its first interval shows."""
    tool = spawn("perf", "nee", "stat", "-x,", "-I", 20, "-e", "elwfp:hot", "-p", puppet.pid,
                 stderr=subprocess.PIPE)
    assert tool.stderr.readline().split(",")[1] == "0"
    puppet.ask("call hot 25")
    return tool


@pytest.mark.parametrize("end", ["interrupt", "target exits"])
def test_attached_run_ends_with_all_its_counts(spawn, puppet, end):
    tool = attach(spawn, puppet)
    if end == "interrupt":
        tool.send_signal(signal.SIGINT)
    else:
        puppet.finish()
    assert sum(int(line.split(",")[1]) for line in tool.stderr) == 25
    assert tool.wait(TIMEOUT) == 0


def test_killed_tool_leaves_the_target_unharmed(spawn, puppet):
    attach(spawn, puppet).kill()
    puppet.assert_unharmed()
    assert puppet.ask(f"dlopen {SHAPES} 1") == "puppet: 1 calls\n"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_interrupt_ends_a_launched_command_and_prints_the_counts(spawn, send):
    tool = spawn("perf", "nee", "stat", "-x,", "-e", "elwfp:hot", "--", PUPPET,
                 stderr=subprocess.PIPE, start_new_session=True,
                 preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    print("call hot 6", file=tool.stdin, flush=True)
    assert tool.stdout.readline().startswith("READY") and own_count(tool.stdout.readline()) == 6
    send(tool.pid, signal.SIGINT)
    assert tool.stderr.read().startswith("6,,elwfp:hot,")
    assert tool.wait(TIMEOUT) == 128 + signal.SIGINT


def test_whole_system_counts_perfs_events_with_a_tracepoint_filter():
    run = count("-a", "-e", "sched:sched_process_exec", "--filter", 'filename ~ "*puppet"',
                "--", "sh", "-c", f"{PUPPET} ''; {PUPPET} ''")
    assert run.counts == [2]
