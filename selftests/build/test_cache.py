# SPDX-License-Identifier: GPL-2.0
"""scripts/build with its real recipe, over a Linux of three files."""
import os
import subprocess

import pytest

# The image is the sources put together. A build waits at $GATE, if there is one.
MAKEFILE = """\
VERSION = 7
PATCHLEVEL = 3
SUBLEVEL = 999
allnoconfig:
\tcp $(KCONFIG_ALLCONFIG) $(O)/.config
bzImage:
\techo build >>$(BUILDS)
\t$(if $(GATE),cat $(GATE))
\t! grep -H '#error' kernel/events/*.c
\tmkdir -p $(O)/arch/x86/boot
\tcat kernel/events/*.c >$(O)/arch/x86/boot/bzImage
"""
PATCH = """\
--- a/kernel/events/core.c
+++ b/kernel/events/core.c
@@ -1 +1 @@
-{}
+hooked
"""


@pytest.fixture(autouse=True)
def linux(tmp_path, monkeypatch):
    tree = tmp_path / "linux"
    write(tree / "Makefile", MAKEFILE)
    write(tree / "kernel/events/core.c", "core\n")
    write(tree / "kernel/events/other.c", "other\n")
    monkeypatch.setenv("LINUX", str(tree))
    monkeypatch.setenv("PERF_NEE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BUILDS", str(tmp_path / "builds"))
    return tree


@pytest.fixture
def checkout(scripts_in):
    def make(name, source="ours\n"):
        folder = scripts_in(name)
        write(folder / "kernel/events/lwfp.c", source)
        write(folder / "patches/kernel/0001-hook.patch", PATCH.format("core"))
        return folder
    return make


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def start(folder, **variables):
    return subprocess.Popen([folder / "scripts/build", "kernel"], stderr=subprocess.PIPE,
                            text=True, env=os.environ | variables)


def finish(process, status=0):
    messages = process.communicate(timeout=120)[1]
    assert process.returncode == status, messages
    return messages


def image(folder):
    return (folder / "build/kernel/bzImage").read_text().split()


def build(folder):
    finish(start(folder))
    return image(folder)


def test_same_content_is_built_once(checkout, tmp_path):
    first, clone = checkout("first"), checkout("clone")
    assert build(first) == ["hooked", "ours", "other"]
    built = (first / "build/kernel/bzImage").stat()
    (first / "kernel/events/lwfp.c").touch()
    assert finish(start(first)) == ""
    assert (first / "build/kernel/bzImage").stat().st_mtime_ns == built.st_mtime_ns
    assert build(clone) == image(first)
    assert (tmp_path / "builds").read_text() == "build\n"


def test_removing_the_series_restores_the_base(checkout, linux):
    folder = checkout("first")
    build(folder)
    (folder / "patches/kernel/0001-hook.patch").unlink()
    (folder / "kernel/events/lwfp.c").unlink()
    assert build(folder) == ["core", "other"]
    assert (linux / "kernel/events/core.c").read_text() == "core\n"


def test_two_checkouts_at_once_each_get_their_own(checkout, tmp_path):
    first, second = checkout("first", "first\n"), checkout("second", "second\n")
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    held = start(first, GATE=str(gate))
    with gate.open("w"):
        waiting = start(second)
        assert "waiting for another build of kernel" in waiting.stderr.readline()
    finish(held)
    finish(waiting)
    assert image(first) == build(first) == ["hooked", "first", "other"]
    assert image(second) == build(second) == ["hooked", "second", "other"]


def test_stale_patch_is_named_with_the_version(checkout):
    folder = checkout("first")
    write(folder / "patches/kernel/0002-stale.patch", PATCH.format("gone"))
    assert finish(start(folder), 1).splitlines()[-1] == (
        "error: patches/kernel/0002-stale.patch does not apply to Linux 7.3.999")


def test_failed_build_keeps_its_log_and_is_not_cached(checkout):
    folder = checkout("first", "#error broken\n")
    log = folder / "build/log/kernel.log"
    for _ in range(2):
        assert str(log) in finish(start(folder), 1)
        assert "lwfp.c:#error broken" in log.read_text()
    assert not (folder / "build/kernel").exists()


def test_folder_that_is_not_linux_is_refused(checkout, tmp_path):
    assert finish(start(checkout("first"), LINUX=str(tmp_path)), 1) == (
        f"error: LINUX={tmp_path} is not a Linux source tree\n")


def test_the_labs_own_patches_go_on_top_of_the_series(checkout):
    folder = checkout("one")
    write(folder / "scripts/guest/emulator.patch", PATCH.format("other").replace("core", "other"))
    assert build(folder) == ["hooked", "ours", "hooked"]


def set_release(linux, release):
    version, level = release.split(".")
    write(linux / "Makefile", MAKEFILE.replace("VERSION = 7", f"VERSION = {version}")
          .replace("PATCHLEVEL = 3", f"PATCHLEVEL = {level}"))


def test_an_older_release_takes_its_own_patches(checkout, linux):
    folder = checkout("one")
    write(folder / "patches/kernel/0002-new.patch", PATCH.format("other").replace("core", "other"))
    older = folder / "patches/6.12/kernel"
    write(older / "0001-hook.patch", PATCH.format("core").replace("hooked", "backported"))
    write(older / "0002-new.patch", "Subject: This release does not need it\n")
    write(older / "0100-ours.patch",
          PATCH.format("ours").replace("core", "lwfp").replace("hooked", "adapted"))
    assert build(folder) == ["hooked", "ours", "hooked"]
    set_release(linux, "6.12")
    assert build(folder) == ["backported", "adapted", "other"]


@pytest.mark.parametrize("release", ["6.1", "6.13", "7.30"])
def test_another_release_is_refused_before_it_is_copied(checkout, linux, tmp_path, release):
    folder = checkout("one")
    write(folder / "patches/6.12/kernel/0001-hook.patch", PATCH.format("core"))
    set_release(linux, release)
    assert finish(start(folder), 1) == (
        f"error: LINUX={linux} is Linux {release}.999; the series applies to 6.12 and 7.3\n")
    assert not (tmp_path / "cache").exists()


def test_a_patch_for_an_older_release_can_be_made_to_our_file(checkout, linux):
    folder = checkout("one")
    patch = folder / "patches/6.12/kernel/0100-ours.patch"
    write(patch, "Subject: Adapt\n\n")

    def edit(*arguments):
        return subprocess.run([folder / "scripts/edit-patch", *arguments], text=True,
                              stderr=subprocess.PIPE).stderr

    assert "is not for the base, which is Linux 7.3.999" in edit("open", patch)
    set_release(linux, "6.12")
    assert "is for Linux 7.3" in edit("open", folder / "patches/kernel/0001-hook.patch")
    edit("open", patch, "kernel/events/lwfp.c")
    write(folder / "build/edit/0100-ours/b/kernel/events/lwfp.c", "adapted\n")
    edit("save", patch)
    assert build(folder) == ["hooked", "adapted", "other"]
