# SPDX-License-Identifier: GPL-2.0
"""Commits each step of patches/series.toml to a scratch repository, and exports them.

The repository holds only those of Linux's files that the series changes. The standard input
lists the patches that the base takes. Those of an older release's that no step names are its
backport: one that adapts our files is folded into the steps that add them, so that every commit
builds, and any other is a commit of its own, in its place by name.
"""

import dataclasses
import fnmatch
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

SECTION = "LIGHTWEIGHT FLEXIBLE PROBES (LWFP) AND PERF NEE"


@dataclasses.dataclass
class Step:
    patch: str = ""
    subject: str = ""
    body: str = ""
    files: list[str] = dataclasses.field(default_factory=list)
    without: list[str] = dataclasses.field(default_factory=list)
    copies: dict[str, str] = dataclasses.field(default_factory=dict)
    maintains: list[str] = dataclasses.field(default_factory=list)

    def takes(self, file: str) -> bool:
        return matches(file, self.files) and not matches(file, self.without)


def matches(file: str, globs: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(file, glob) for glob in globs)


def copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


class Repository:
    def __init__(self, folder: Path, name: str, email: str) -> None:
        self.folder = folder
        self.author = f"{name} <{email}>"
        self.maintained: list[str] = []
        # The user's hooks, signing and format settings are for their own repositories.
        self.environment = {
            "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email,
            "GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": email}
        self.git("init", "--quiet", "--initial-branch=series")

    def git(self, *arguments: str) -> None:
        subprocess.run(["git", *arguments], cwd=self.folder, env=self.environment, check=True)

    def commit(self, message: str) -> None:
        self.git("add", "--all", "--force")
        self.git("commit", "--quiet", "--message", message)

    def maintain(self, patterns: list[str]) -> None:
        """Adds them to our section of MAINTAINERS, which is in its alphabetical place."""
        self.maintained += patterns
        self.git("checkout", "--quiet", "base", "--", "MAINTAINERS")
        linux_maintainers = (self.folder / "MAINTAINERS").read_text()
        titles = re.compile(r"^([^\t\n]+)\n[A-Z]:\t", re.MULTILINE)
        place = next(title.start() for title in titles.finditer(linux_maintainers)
                     if title[1].upper() > SECTION and title[1].startswith("L"))
        section = (f"{SECTION}\nM:\t{self.author}\nL:\tlinux-perf-users@vger.kernel.org\n"
                   "S:\tMaintained\n" +
                   "".join(f"F:\t{name}\n" for name in sorted(self.maintained)))
        (self.folder / "MAINTAINERS").write_text(
            f"{linux_maintainers[:place]}{section}\n{linux_maintainers[place:]}")


def our_files(top: Path, places: dict[str, str]) -> dict[str, str]:
    """Each exported file's path in the checkout, and in Linux."""
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"],
                                     cwd=top, text=True).split("\0")
    return {file: there + file.removeprefix(here) for file in listed
            for here, there in places.items() if file.startswith(here) and (top / file).exists()}


def patched_files(patch: Path) -> set[str]:
    return set(re.findall(r"^\+\+\+ b/(\S+)", patch.read_text(), re.MULTILINE))


def short_name(patch: Path) -> str:
    """As a step has it, whichever release the patch is for."""
    return f"{patch.parent.name}/{patch.name}"


def apply_patch(folder: Path, patch: Path, version: str) -> None:
    if subprocess.run(["patch", "-p1", "--quiet", "--batch", "--forward", "--fuzz=1",
                       "--no-backup-if-mismatch"], cwd=folder, input=patch.read_text(),
                      text=True).returncode:
        sys.exit(f"error: {patch} does not apply to Linux {version}")


def commit_patch(repository: Repository, patch: Path, version: str) -> None:
    if patched_files(patch):
        apply_patch(repository.folder, patch, version)
        if added := re.findall(r"^--- /dev/null\n\+\+\+ b/(\S+)", patch.read_text(), re.MULTILINE):
            repository.maintain(added)
        repository.commit(patch.read_text().partition("diff --git ")[0].removeprefix("Subject: "))


def commit_steps(top: Path, base: Path, version: str, repository: Repository, steps: list[Step],
                 files: dict[str, str], patches: list[Path]) -> None:
    named = [step.patch for step in steps]
    backport = [patch for patch in patches if patch.parent.parent != top / "patches"
                and not matches(short_name(patch), named)]
    patches = [patch for patch in patches if patch not in backport]

    ours = repository.folder / ".git/ours"
    for here, there in files.items():
        copy(top / here, ours / there)
    for patch in list(backport):
        if patched_files(patch) & set(files.values()):
            apply_patch(ours, patch, version)
            backport.remove(patch)

    for name in {"MAINTAINERS"}.union(*map(patched_files, patches + backport)):
        if (base / name).exists():
            copy(base / name, repository.folder / name)
    repository.commit(f"Linux {version}")
    repository.git("tag", "base")

    for step in steps:
        if step.patch:
            found = [patch for patch in patches if matches(short_name(patch), [step.patch])]
            if len(found) != 1:
                sys.exit(f"error: {len(found)} patches for Linux {version} match {step.patch}")
            patches.remove(found[0])
            for patch in list(backport):
                if patch.parent.name == found[0].parent.name and patch.name < found[0].name:
                    commit_patch(repository, patch, version)
                    backport.remove(patch)
            commit_patch(repository, found[0], version)
            continue
        for there in [files.pop(file) for file in list(files) if step.takes(file)]:
            copy(ours / there, repository.folder / there)
        for here, there in step.copies.items():
            copy(top / here, repository.folder / there)
        repository.maintain(step.maintains)
        repository.commit(f"{step.subject}\n\n{step.body}")
    for patch in backport:
        commit_patch(repository, patch, version)
    if left := sorted([*files, *map(str, patches)]):
        sys.exit(f"error: no step of patches/series.toml takes {left[0]}")


def main(top: Path, base: Path, version: str, repository: Repository, options: list[str]) -> None:
    plan = tomllib.loads((top / "patches/series.toml").read_text())
    commit_steps(top, base, version, repository, [Step(**step) for step in plan["step"]],
                 our_files(top, plan["places"]), list(map(Path, sys.stdin.read().splitlines())))

    output = top / "build/series"
    shutil.rmtree(output, ignore_errors=True)
    # checkpatch must meet MAINTAINERS before the files that it lists.
    order = repository.folder / ".git/order"
    order.write_text("MAINTAINERS\n")
    repository.git("config", "branch.series.description",
                   f"{plan['subject']}\n\n{plan['cover']}\nIt applies to Linux {version}.")
    repository.git("format-patch", "--quiet", "--cover-letter", "--cover-from-description=subject",
                   "--no-renames", f"-O{order}", "-o", str(output), *options, "base")
    count = len(list(output.glob("*.patch"))) - 1
    print(f"wrote a cover letter and {count} patches for Linux {version} to {output}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3],
             Repository(Path(scratch), sys.argv[4], sys.argv[5]), sys.argv[6:])
