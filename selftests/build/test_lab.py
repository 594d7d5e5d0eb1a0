# SPDX-License-Identifier: GPL-2.0
"""What scripts/lab promises. Most checks share the boot of the `guest` fixture."""
import os
import pty
import random
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

ARGUMENTS = [b"", b"two words", b"line\nbreak", b"'\"$HOME`*\\,", b"\xff\xfe", b"--debug", b"--"]
INPUT = random.Random(1).randbytes(1 << 20)
# Pushes a frame for its last instruction, a ret, and goes there by iretq.
CALL_IRET = ("import ctypes as c, mmap; code = mmap.mmap(-1, 4096, prot=7); "
             "code.write(bytes.fromhex('4889e06a2b509c6a33488d05030000005048cfc3')); "
             "c.CFUNCTYPE(None)(c.addressof(c.c_char.from_buffer(code)))()")
# Each succeeds in the guest. $HOST_FILE is in the host's /tmp, beside the current folder.
CHECKS = {
    "root": 'test "$(id -u)" = 0',
    "two_cpus": 'test "$(nproc)" = 2',
    "cpu_features": "grep -qw ospke /proc/cpuinfo && grep -qw avx /proc/cpuinfo",
    "user_mode_iret": f'/usr/bin/python3 -IS -c "{CALL_IRET}"',
    "kernel_arguments": "grep -q 'sgx_model=on.* lab.test=1' /proc/cmdline",
    "host_is_read_only": 'touch "$TOP/new" 2>&1 | grep -q Read-only',
    "own_tmp": 'test ! -e "$HOST_FILE" && echo guest >"$HOST_FILE"',
    "cache_under_tmp": 'test -e "$PERF_NEE_CACHE/kept"',
    "own_shm": 'test -z "$(ls /dev/shm)" && touch /dev/shm/new',
    "home": 'mkdir "$HOME/.debug"',
    "perf_first": 'test "$PATH" = "$TOP/build/bin:$HOST_PATH"',
    "tracefs": "test -e /sys/kernel/tracing/uprobe_events",
    "debugfs": "test $(stat -f -c %T /sys/kernel/debug) = debugfs",
    "bpffs": "test $(stat -f -c %T /sys/fs/bpf) = bpf_fs",
    "devpts": "test -e /dev/pts/ptmx",
    "dev_allows_exec": "cp /bin/true /dev/true && /dev/true",
    "only_loopback": 'test "$(ls /sys/class/net)" = lo && grep -qx 0x9 /sys/class/net/lo/flags',
    "user_namespace": "unshare --user true",
    "unprivileged": "setpriv --reuid=65534 --regid=65534 --clear-groups "
                    "sh -c 'touch /tmp/nobody && : >/dev/stdout'",
}
WRITE_THROUGH_MMAP = ("import mmap, os; fd = os.open('mapped', os.O_RDWR | os.O_CREAT); "
                      "os.ftruncate(fd, 6); mmap.mmap(fd, 6).write(b'mapped')")
SCRIPT = f"""
printf '%s\\0' "$@" >arguments
cat >input
{"".join(f"({check}) </dev/null && echo {name} >>held; " for name, check in CHECKS.items())}
/usr/bin/python3 -IS -c "{WRITE_THROUGH_MMAP}"
cat input >/dev/stdout
tail -c +2 input >/dev/stderr
sleep infinity &
exit 42
"""


@pytest.fixture(scope="module")
def lab(top):
    return top / "scripts/lab"


@pytest.fixture(scope="module")
def guest(top, lab):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name, "current, odd")
        folder.mkdir()
        Path(name, "cache/kept").mkdir(parents=True)
        Path(name, "host").write_text("host")
        variables = {"TOP": str(top), "HOST_FILE": f"{name}/host", "HOST_PATH": os.environ["PATH"],
                     "PERF_NEE_CACHE": f"{name}/cache"}
        run = subprocess.run([lab, "--append", "lab.test=1", "--", "sh", "-c", SCRIPT, "sh",
                              *ARGUMENTS], input=INPUT, capture_output=True, cwd=folder,
                             env=os.environ | variables)
        run.folder = folder
        yield run


def run_lab(lab, *arguments, **options):
    return subprocess.run([lab, *arguments], stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, **options)


@pytest.mark.parametrize("name", CHECKS)
def test_guest_has(guest, name):
    assert name in (guest.folder / "held").read_text().split()


def test_status_comes_back_despite_a_process_left_running(guest):
    assert guest.returncode == 42


def test_streams_are_whole_and_apart(guest):
    assert (guest.stdout, guest.stderr) == (INPUT, INPUT[1:])


def test_arguments_pass_unchanged(guest):
    assert (guest.folder / "arguments").read_bytes().split(b"\0")[:-1] == ARGUMENTS


def test_files_reach_the_current_folder_only(guest):
    assert (guest.folder / "input").read_bytes() == INPUT
    assert (guest.folder / "mapped").read_bytes() == b"mapped"
    assert (guest.folder.parent / "host").read_text() == "host"


def test_missing_command(lab):
    run = run_lab(lab, "--", "no-such-command")
    assert run.returncode == 127
    assert run.stderr == "lab: no-such-command: No such file or directory\n"


def test_icount_has_one_cpu_and_a_signal_is_a_status(lab):
    run = run_lab(lab, "--icount", "--", "sh", "-c", "nproc; kill -TERM $$")
    assert (run.returncode, run.stdout) == (128 + signal.SIGTERM, "1\n")


def test_kernel_warning_fails_the_run(lab):
    warning = "WARNING: CPU: 0 PID: 1 at kernel/events/lwfp.c:1"
    run = run_lab(lab, "--", "sh", "-c", f"echo '<4>{warning}' >/dev/kmsg")
    assert run.returncode == 125
    assert warning in run.stderr


def test_panic_fails_the_run(lab):
    run = run_lab(lab, "--append", "rdinit=/missing", "--", "true")
    assert run.returncode == 125
    assert "Kernel panic" in run.stderr


def test_hang_fails_the_run(lab):
    run = run_lab(lab, "--timeout", "4", "--", "sleep", "infinity")
    assert run.returncode == 125
    assert "lab: the guest hung" in run.stderr


def test_signals_end_qemu_in_two_labs_at_once(lab):
    labs = {number: subprocess.Popen([lab, "--", "sh", "-c", "echo up; cat"],
                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            for number in (signal.SIGINT, signal.SIGKILL)}
    assert [process.stdout.readline() for process in labs.values()] == [b"up\n"] * 2
    for number, process in labs.items():
        qemu = os.pidfd_open(int(Path(f"/proc/{process.pid}/task/{process.pid}/children")
                                 .read_text()))
        process.send_signal(number)
        assert process.wait(60) == -number
        assert select.select([qemu], [], [], 60)[0]


def test_shell_has_a_terminal(lab):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([lab, "--timeout", "120"], stdin=theirs, stdout=theirs)
    os.write(ours, b"test -t 0 && : </dev/tty && exit 7; exit 1\n")
    assert process.wait() == 7


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test has run without root")
def test_user_without_root_and_checkout_under_tmp(top):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        for part in ("scripts", "build/kernel"):
            shutil.copytree(top / part, Path(name, part))
        Path(name, "work").mkdir()
        subprocess.run(["chown", "-R", "65534", name], check=True)
        run = run_lab(f"{name}/scripts/lab", "--", "cp", "../scripts/lab", "copy", user=65534,
                      cwd=f"{name}/work", env={"PATH": os.defpath, "HOME": name})
        assert (run.returncode, run.stderr) == (0, "")
        assert Path(name, "work/copy").read_bytes() == (top / "scripts/lab").read_bytes()
