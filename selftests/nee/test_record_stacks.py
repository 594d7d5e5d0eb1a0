# SPDX-License-Identifier: GPL-2.0
"""What an unmodified perf reads in a recording, once the target has gone."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, IMAGES, LOADER, NODE, own_count, perf
from recordings import (CHECKSUM, DWARF, IN_IMAGE, NAMED_CODE, OUT_TO_MAIN, STACKS, STOCK_PERF,
                        loading, record, samples, stacks_to_main, stock)


@pytest.mark.host
def test_the_stock_perf_has_none_of_our_code():
    top = BUILD.parent
    patches = "".join(patch.read_text() for patch in top.glob("patches/**/perf/*.patch"))
    # It is linked with the base's copy of each patched source, but a header would get through.
    headers = re.findall(r"^\+\+\+ b/(\S+\.h)$", patches, re.MULTILINE)
    assert {name for name in headers if "/nee/" not in name} == {"tools/perf/builtin.h"}
    ours = [file.relative_to(top) for file in (top / "tools").rglob("*") if file.is_file()]
    assert not [file for file in ours if (BUILD / "linux" / file).exists()]
    assert b"cmd_nee" not in STOCK_PERF.read_bytes()


@pytest.mark.parametrize("image, mapping", [
    ("image.so", "wx"),
    ("image-lld.so", "memfd"),
    ("image-exec", "wx"),
    ("image-no-build-id.so", "wx"),
    ("image-debug-frame.so", "wx"),
])
def test_every_call_has_its_whole_stack(image, mapping):
    result = record(*CHECKSUM, *DWARF, *loading(image, "--map", mapping, "--calls", 300))
    found = samples()
    assert len(found) == own_count(result.stdout) == 300
    assert stacks_to_main(found) == {OUT_TO_MAIN}
    assert "(300 samples)" in result.stderr and "lost" not in result.stderr
    assert re.search(rf"^[0-9a-f]{{16,40}} .*/{image}$", stock("buildid-list"), re.MULTILINE)


def test_report_shows_the_stack_from_the_build_id_cache_alone():
    perf("nee", "record", *CHECKSUM, *DWARF, *loading("image.so"))
    shutil.rmtree("perf.data.code")
    report = stock("report", "--stdio", "--no-children", "-g", "folded,0,callee,count")
    assert "of event 'elwfp:checksum'" in report
    assert re.search(r"100\.00% +loader +image\.so +\[\.\] checksum", report)
    assert "1000 " + ";".join(OUT_TO_MAIN) in report
    assert Path("perf.data").stat().st_size < 1000 * 1024, "the stack dumps are still there"


def test_threads_of_a_forked_child_and_a_signal_handler():
    result = record(*CHECKSUM, *DWARF,
                    *loading("image.so", "--fork", "--signal", "--threads", 3, "--calls", 100))
    found = samples()
    assert len(found) == own_count(result.stdout) == 300
    assert {stack[:5] for _, stack in found} == {(*IN_IMAGE, "call_image")}
    in_handler = [stack for _, stack in found if "on_signal" in stack]
    assert len(in_handler) == 100
    assert all("run" in stack and "main" in stack for stack in in_handler)


def test_frames_and_names_from_a_separate_debug_file(tmp_path):
    image = tmp_path / "gone/image.so"
    image.parent.mkdir()
    debug = image.with_suffix(".debug")
    whole = IMAGES / "image-debug-frame.so"
    subprocess.run(["objcopy", "--only-keep-debug", whole, debug], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", whole, image],
                   check=True)
    record(*CHECKSUM, *DWARF, *loading(image, "--calls", 20))
    shutil.rmtree(image.parent)
    assert stacks_to_main(samples()) == {OUT_TO_MAIN}


def test_frame_pointers_keep_the_caller_of_a_probed_function():
    # checksum has no frame at all; serve has yet to set its own up.
    record("-e", "elwfp:checksum,elwfp:serve", "-g", *loading("image-fp.so", "--calls", 20))
    assert stacks_to_main(samples()) == {OUT_TO_MAIN, OUT_TO_MAIN[2:]}


def test_an_image_ends_where_other_code_replaces_it():
    images = [IMAGES / name for name in ("image.so", "image-fp.so", "image-lld.so")]
    record("-e", "cpu-clock:u", "-F", 2000, "--image", images[0], "--image", images[2],
           "--", LOADER, "--calls", 200, "--work", 5000, *images)
    files = re.findall(r"(image[-\w]*\.so|perf-)", stock("script", "-F", "ip,dso"))
    turns = [file for i, file in enumerate(files) if not i or file != files[i - 1]]
    assert turns == ["image.so", "perf-", "image-lld.so"]


def test_cpu_time_by_default_with_nested_code_named():
    record(*DWARF, "-F", 1000, *loading("image-lld.so", "--calls", 400, "--work", 10000))
    found = samples()
    stacks = stacks_to_main(found)
    assert OUT_TO_MAIN in stacks
    assert ("compress", "render", *OUT_TO_MAIN[2:]) in stacks
    leaves = Counter(stack[0] for _, stack in found if stack)
    assert leaves["checksum"] > leaves["escape"] > 0


def test_stacks_pass_through_the_vdso():
    record("-e", "cpu-clock", "-F", 2000, *DWARF,
           *loading("image.so", "--calls", 300000, "--work", 0))
    blocks = stock("script", "-F", "ip,sym,dso").split("\n\n")
    in_vdso = [block for block in blocks if "[vdso]" in block]
    assert in_vdso
    assert all(" render (" in block and " main (" in block for block in in_vdso)


@pytest.mark.host
def test_the_vdso_is_named_without_the_cache():
    record("-N", "-e", "cpu-clock:u", "-F", 2000, "--", STACKS, "clock")
    assert "__vdso_time" in stock("script", "-F", "ip,sym")


@pytest.mark.parametrize("call_graph", ["dwarf", "fp"])
def test_generated_code_is_named_as_it_was_at_the_time(call_graph):
    names = ["gen first", "gen List.get(int)", "gen third"]
    record("-e", "elwfp:gen*", "--call-graph", call_graph, "--", NAMED_CODE, 1, *names)
    counts = Counter(stack[:2] for _, stack in samples())
    assert counts == {(name, "call_generated"): 100 * (i + 1) for i, name in enumerate(names)}


@pytest.mark.parametrize("script, name", [("score.js", "score"), ("collatz.js", "collatz")])
def test_node_functions_are_named_without_the_perf_map(workload, script, name):
    node = workload(NODE, script, 200, "--wait")
    result = record("-e", f"elwfp:{name}", "-g", *node.drive())
    node.finish()
    Path(f"/tmp/perf-{node.pid}.map").unlink()
    found = samples()
    assert len(found) == own_count(result.stdout) == 200
    assert all(name in stack[0] for _, stack in found)
    assert all(any("workload.js" in frame or "Interpreter" in frame for frame in stack)
               for _, stack in found)
