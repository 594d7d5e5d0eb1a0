# SPDX-License-Identifier: GPL-2.0
"""make series, and what Linux's own commands build from it."""
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from main_job import run

AUTHOR = {"GIT_CONFIG_COUNT": "2",
          "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Series Test",
          "GIT_CONFIG_KEY_1": "user.email", "GIT_CONFIG_VALUE_1": "series-test@example.org"}
MAKE = ["make", f"-j{os.cpu_count()}"]
# The least that our options depend on.
SMALL_KERNEL = ["EXPERT", "64BIT", "SMP", "CPU_SUP_INTEL", "HYPERVISOR_GUEST", "X86_X2APIC",
                "CRYPTO", "CRYPTO_SHA256", "PERF_EVENTS", "X86_INTEL_MEMORY_PROTECTION_KEYS",
                "UNWINDER_FRAME_POINTER", "WERROR"]
OURS = {"LWFP", "LWFP_ENCLAVE", "X86_SGX", "X86_SGX_MODEL"}


@pytest.fixture(scope="module")
def series(top):
    run(top / "scripts/export-series", env=os.environ | AUTHOR)
    return sorted(top.glob("build/series/*.patch"))


@pytest.fixture(scope="module")
def linux(top, series, tmp_path_factory):
    """The base, after git am."""
    tree = tmp_path_factory.mktemp("series") / "linux"
    run("cp", "-a", "--reflink=auto", (top / "build/linux").resolve(), tree)
    git = {"cwd": tree, "env": os.environ | AUTHOR}
    run("git", "init", "--quiet", **git)
    run("git", "-c", "core.compression=0", "add", "--all", "--force", **git)
    run("git", "-c", "gc.auto=0", "commit", "--quiet", "--message=base", **git)
    run("git", "-c", "gc.auto=0", "am", "--whitespace=error", *series[1:], **git)
    yield tree
    shutil.rmtree(tree.parent)


def test_series_has_a_cover_letter_and_the_users_identity(series):
    assert "cover-letter" in series[0].name and "***" not in series[0].read_text()
    for patch in series:
        text = patch.read_text()
        assert "\nFrom: Series Test <series-test@example.org>\n" in text
        assert "\nSigned-off-by:" not in text


def test_series_needs_an_identity(scripts_in):
    result = subprocess.run([scripts_in("bare") / "scripts/export-series"], capture_output=True,
                            text=True, env={"PATH": os.environ["PATH"], "HOME": "/nonexistent",
                                            "GIT_CONFIG_NOSYSTEM": "1"})
    assert result.returncode == 1 and "set user.name and user.email" in result.stderr


@pytest.mark.slow
def test_checkpatch_is_clean_but_for_the_sign_off(linux, series):
    def check(patch):
        # In a repository it would start spdxcheck.py for each file; the next test does so once.
        return subprocess.run(
            ["scripts/checkpatch.pl", "--no-signoff", "--emacs", "--showfile", "--no-summary",
             "--show-types", "--quiet", patch], cwd=linux, stdout=subprocess.PIPE, text=True,
            stderr=subprocess.STDOUT, env=os.environ | {"GIT_DIR": "/nonexistent"}).stdout

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        report = "".join(pool.map(check, series[1:]))
    assert not report.strip()


@pytest.mark.slow
def test_the_licence_tags_are_valid(linux, series):
    added = subprocess.check_output(
        ["git", "diff", "--name-only", "--diff-filter=A", f"HEAD~{len(series) - 1}"],
        cwd=linux, text=True).split()
    checked = subprocess.run([sys.executable, "scripts/spdxcheck.py", *added], cwd=linux,
                             capture_output=True, text=True)
    assert added and (checked.returncode, checked.stdout, checked.stderr) == (0, "", "")


@pytest.mark.slow
@pytest.mark.parametrize("off", [set(), {"X86_SGX_MODEL"},
                                 {"X86_SGX_MODEL", "X86_SGX", "LWFP_ENCLAVE"},
                                 {"LWFP", "LWFP_ENCLAVE"}], ids=lambda off: "+".join(sorted(off)))
def test_kernel_builds_with_options_off(linux, off):
    objects, wanted = linux.parent / "kernel", linux.parent / "wanted.config"
    wanted.write_text("".join(f"CONFIG_{name}=y\n" for name in [*SMALL_KERNEL, *OURS - off]))
    run(*MAKE, f"O={objects}", f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig", cwd=linux)
    config = (objects / ".config").read_text()
    assert {name for name in OURS if f"\nCONFIG_{name}=y\n" in config} == OURS - off
    run(*MAKE, f"O={objects}", "vmlinux", cwd=linux)
    assert ("lwfp_" in (objects / "System.map").read_text()) == ("LWFP" not in off)


@pytest.mark.slow
def test_selftests_build_install_and_run(top, linux):
    objects, installed = linux.parent / "selftests", linux.parent / "installed"
    run(*MAKE, "-C", "tools/testing/selftests", f"O={objects}", "TARGETS=nee", "FORCE_TARGETS=1",
        f"INSTALL_PATH={installed}", "install", cwd=linux)
    listed = (installed / "kselftest-list.txt").read_text().split()
    assert len(listed) == len([*top.glob("selftests/lwfp/*_test.c"),
                               *top.glob("selftests/sgx/*_test.c")])
    output = run(top / "scripts/lab", "--", "./run_kselftest.sh", "-t", "nee:count_test",
                 "-t", "nee:lwfp_probe_test", cwd=installed)
    assert [line for line in output.splitlines() if line.startswith(("ok", "not ok"))] == [
        "ok 1 selftests: nee: count_test", "ok 2 selftests: nee: lwfp_probe_test"]


def build_perf(linux, *options):
    """DEBUG=1 and the features left out only save time."""
    objects = linux.parent / "perf"
    objects.mkdir(exist_ok=True)
    run(*MAKE, "-C", "tools/perf", f"O={objects}", "DEBUG=1", "BUILD_BPF_SKEL=0", "NO_JEVENTS=1",
        "NO_SHELLCHECK=1", "NO_LIBLLVM=1", "PYTHON=/usr/bin/python3", *options, f"{objects}/perf",
        cwd=linux)
    return objects / "perf"


@pytest.mark.slow
@pytest.mark.parametrize("option, library, needing", [
    ("NO_LIBBPF=1", "libbpf", ["list --bpf-prog", "stat --bpf /bin/true -- true"]),
    ("NO_CAPSTONE=1", "Capstone", ["stat -e elwfp:main+4 -- {loader} {image}",
                                   "stat -e elwfp:main%return -- {loader} {image}"]),
    ("NO_LIBPYTHON=1", None, []),
    ("V=0", None, []),
])
def test_perf_builds_and_says_what_it_lacks(top, linux, option, library, needing):
    perf, examples = build_perf(linux, option), top / "build/examples/loader"
    files = {"loader": examples / "loader", "image": examples / "image.so"}
    commands = ["stat -x, -e elwfp:main -- {loader} {image}", *needing]
    script = "".join(f"{perf} nee {command.format(**files)} 2>&1; echo status $?;"
                     for command in commands)
    counted, *refused = run(top / "scripts/lab", "--", "sh", "-c", script,
                            cwd=linux.parent).split("status ")
    assert "\n1,,elwfp:main," in counted
    assert [text.split()[0] for text in refused] == ["0"] + ["125"] * len(needing)
    assert all(f"built without {library}" in text for text in refused[:-1])
