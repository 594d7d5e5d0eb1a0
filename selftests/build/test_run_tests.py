# SPDX-License-Identifier: GPL-2.0
"""scripts/run-tests must never take a broken suite for a good one."""
import subprocess

import pytest

# These tests are about reading results, so the lab is only a way to run a command.
LAB = '#!/bin/sh\nshift 2\n"$@"\nexit {}\n'


def run_tests(folder, suite):
    run = subprocess.run([folder / "scripts/run-tests", suite], capture_output=True, text=True)
    return run.returncode, run.stdout.splitlines()[-1]


@pytest.mark.parametrize("program, lab_status, passed, failed, skipped", [
    ("echo 1..2; echo ok 1 a; echo 'ok 2 b # SKIP no AVX2'", 0, 1, 0, 1),
    ("echo 1..2; echo ok 1 a; echo 'ok 2 b # SKIP a reason of its own'", 0, 1, 1, 0),
    ("echo 1..2; echo ok 1 a; echo 'ok 2 b # SKIP there is no rustc'", 0, 1, 1, 0),
    ("echo 1..2; echo ok 1 a; echo not ok 2 b; exit 1", 0, 1, 1, 0),
    ("echo 1..2; echo ok 1 a", 0, 1, 1, 0),
    ("echo 1..1; echo ok 1 a; kill -SEGV $$", 0, 1, 1, 0),
    ("echo 1..1; echo 'ok 1 a # SKIP no AVX2'", 0, 0, 1, 1),
    ("echo 1..1; echo ok 1 a", 125, 1, 1, 0),
    ("kill -KILL $PPID", 0, 0, 1, 0),
    ("true", 0, 0, 1, 0),
    (None, 0, 0, 1, 0),
])
def test_kselftest(scripts_in, program, lab_status, passed, failed, skipped):
    folder = scripts_in("checkout")
    (folder / "scripts/lab").write_text(LAB.format(lab_status))
    if program:
        path = folder / "build/selftests/lwfp/one_test"
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{program}\n")
        path.chmod(0o755)
    assert run_tests(folder, "lwfp") == (
        failed, f"{passed} passed, {failed} failed, {skipped} skipped")


@pytest.mark.parametrize("source, passed, failed", [
    ("def test_a(): assert True", 1, 0),
    ("def test_a(): assert True\ndef test_b(): assert False", 1, 1),
    ("import os\ndef test_a(): os._exit(0)", 0, 1),
    ("import pytest\ndef test_a(): assert True\ndef test_b(): pytest.skip('why not')", 1, 1),
    ("import no_such_module", 0, 1),
    ("", 0, 1),
])
def test_pytest(scripts_in, source, passed, failed):
    folder = scripts_in("checkout")
    (folder / "selftests/build").mkdir(parents=True)
    (folder / "selftests/build/test_one.py").write_text(source)
    assert run_tests(folder, "build") == (failed, f"{passed} passed, {failed} failed, 0 skipped")
