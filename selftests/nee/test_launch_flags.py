# SPDX-License-Identifier: GPL-2.0
"""How a launched runtime gets its flags. PHP stands for the runtimes, as it starts the quickest."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, TOOL_FAILED
from recordings import profile
from runtimes import SOURCES, count_calls, installed

SCRIPT = SOURCES / "functions.php"
COUNTED = {"price": 400}


@pytest.fixture
def php():
    return installed("php", "8.2")


def lines_on_flags(run):
    return [line for line in run.stderr.splitlines() if "--no-runtime-flags" in line]


# This one runs in the guest too, where it is the kernel that holds each exec.
@pytest.mark.parametrize("place", ["guest", pytest.param("host", marks=pytest.mark.host)])
def test_a_runtime_is_found_behind_scripts(php, place):
    Path("start").write_text(f"#!/bin/sh\nenv -i {php} {SCRIPT}\n{php} {SCRIPT}\n")
    Path("start").chmod(0o755)
    run = count_calls(["price"], "--", "./start")
    assert run.counts == {"price": 800}
    line, = lines_on_flags(run)
    assert line.count("opcache.jit=1203") == 1 and "usually faster" in line


@pytest.mark.host
def test_a_runtime_that_only_its_container_has_may_be_run_by_descriptor(php):
    if os.geteuid():
        pytest.skip("a mount namespace needs root")
    Path("inside").mkdir()
    by_descriptor = "import os, sys; os.execve(os.open('inside/php', 0), sys.argv, os.environ)"
    script = (f"mount -t tmpfs none inside && cp {php} inside/php && "
              f'exec /usr/bin/python3 -c "{by_descriptor}" {SCRIPT}')
    run = count_calls(["price"], "--", "unshare", "--mount", "sh", "-c", script)
    assert run.counts == COUNTED


@pytest.mark.host
def test_a_script_keeps_its_arguments_environment_and_status(php):
    Path("show").write_text(f"#!{php}\n<?php echo json_encode([$argv, getenv(), fgets(STDIN)]);"
                            "exit(3);")
    Path("show").chmod(0o755)
    command = ["./show", "", "two words", "\N{SNOWMAN}", *map(str, range(5000))]
    options = {"env": {"PATH": os.environ["PATH"], "EMPTY": ""}, "input": "line\n"}
    ours = profile("--", *command, status=3, **options)
    as_is = profile("--no-runtime-flags", "--", *command, status=3, **options)
    assert ours.stdout == as_is.stdout and "two words" in ours.stdout
    assert lines_on_flags(ours) and not lines_on_flags(as_is)


@pytest.mark.host
def test_a_runtime_runs_as_it_was_if_its_flags_do_not_fit(php):
    """The kernel refuses the second exec, since the first has used all the room for arguments."""
    def command(padding):
        return ["prlimit", "--stack=524288", "env", "-i", "A=" + "a" * 100000, "sh", "-c",
                f'exec {php} -n -r "echo 42;" $(printf %0{padding}d 0)']

    fits, too_long = 1, 100000
    while too_long - fits > 8:
        middle = (fits + too_long) // 2
        failed = subprocess.run(command(middle), capture_output=True, timeout=TIMEOUT).returncode
        fits, too_long = (fits, middle) if failed else (middle, too_long)
    run = profile("--", *command(fits))
    assert run.stdout == "42" and not lines_on_flags(run)


@pytest.mark.host
def test_the_users_own_settings_are_kept(php):
    show = ["-r", 'echo ini_get("opcache.jit"), " ", ini_get("opcache.jit_buffer_size");']
    assert profile("--", php, "-d", "opcache.jit=tracing", *show).stdout == "tracing 64M"
    Path("own.ini").write_text("zend_extension=opcache\nopcache.jit=1255\n"
                               "opcache.jit_buffer_size=8M\n")
    env = os.environ | {"PHP_INI_SCAN_DIR": ""}
    assert profile("--", php, "-c", "own.ini", *show, env=env).stdout == "1255 8M"


@pytest.mark.host
def test_no_runtime_flags_sets_nothing(php):
    run = count_calls(["price"], "--no-runtime-flags", "--", php, SCRIPT, status=TOOL_FAILED)
    assert not lines_on_flags(run) and "opcache.jit_debug=16" in run.stderr


@pytest.mark.host
def test_other_programs_see_nothing(php):
    shutil.copy("/bin/echo", "php-config")
    script = f"{php} -r ''; ./php-config word; env"
    assert (profile("--", "sh", "-c", script).stdout ==
            profile("--no-runtime-flags", "--", "sh", "-c", script).stdout)
    assert not lines_on_flags(profile("--", "./php-config"))


@pytest.mark.host
@pytest.mark.parametrize("name", ["getpid@libc", "php_request_startup"])
def test_a_probe_of_native_code_needs_no_flags(php, name):
    run = count_calls([name], "--", php, "-r", "getmypid();")
    assert run.counts[name] and not lines_on_flags(run)


@pytest.mark.host
@pytest.mark.parametrize("own", [[], ["-dopcache.jit_debug=16"]])
def test_only_the_files_that_our_flags_cause_are_removed(php, own):
    run = count_calls(["price"], "--", "sh", "-c", 'echo $$; exec "$@"', "sh", php, *own, SCRIPT)
    assert run.counts == COUNTED
    assert Path(f"/tmp/perf-{run.stdout.split()[0]}.map").exists() == bool(own)
