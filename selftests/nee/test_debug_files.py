# SPDX-License-Identifier: GPL-2.0
"""Symbols and DWARF in each place and form that toolchains and distributions give them."""

import http.server
import lzma
import os
import re
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from harness import TOOL_FAILED, count, perf
from traces import trace

pytestmark = pytest.mark.host

SOURCES = Path(__file__).resolve().parents[1] / "debuginfo"
CALLS = 12
POST = {"entry.account": 81, "entry.amount": -500, "charge": 4}
AUDIT = {"entry.account": 82, "entry.amount": 600, "by": "clerk"}


@pytest.fixture(autouse=True)
def no_servers(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DEBUGINFOD_")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def run(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


def build(*flags, compiler="gcc", folder=".", name="ledger"):
    Path(folder).mkdir(exist_ok=True)
    run(compiler, "-O2", "-g", *flags, "-c", SOURCES / "ledger.c", SOURCES / "audit.c", cwd=folder)
    run(compiler, "-o", name, "ledger.o", "audit.o", cwd=folder)
    return Path(folder, name).resolve()


def split_off_debug_file(program, *flags):
    debug = program.with_suffix(".debug")
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *flags, program)
    return debug


def first_hits(program):
    result = trace("-e", "elwfp:post,elwfp:audit", "--", program)
    return result.values[:2], result.stderr


def assert_has_arguments(program):
    values, stderr = first_hits(program)
    assert values == [POST, AUDIT] and "cannot" not in stderr


def assert_explained(program, *words):
    values, stderr = first_hits(program)
    assert values[0] == {} and all(word in stderr for word in words), stderr


def why_unknown(program, **options):
    return count("-e", "elwfp:post", "--", program, status=TOOL_FAILED, **options).stderr


def damage(program, section, offset, data):
    start = re.search(rf"{section} +\w+ +\w+ (\w+)", run("readelf", "-SW", program))[1]
    with open(program, "r+b") as file:
        file.seek(int(start, 16) + offset)
        file.write(data)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(method):
    program = build()
    run("objcopy", f"--compress-debug-sections={method}", program)
    assert_has_arguments(program)


@pytest.mark.parametrize("offset, data, cause", [
    (0, b"\x09", "unknown method, number 9"), (13, b"\x01", "size"), (24, bytes(8), "zstd")])
def test_damaged_compression_is_named(offset, data, cause):
    program = build()
    run("objcopy", "--compress-debug-sections=zstd", program)
    damage(program, ".debug_info", offset, data)
    assert_explained(program, str(program), ".debug_info", cause)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-gdwarf-4"]), ("gcc", ["-gdwarf-5"]), ("clang", ["-gdwarf-5"]),
    ("gcc", ["-fdebug-types-section"])])
def test_dwo_files_where_they_were_built_and_beside_the_program(compiler, flags):
    program = build("-gsplit-dwarf", *flags, compiler=compiler, folder="objects")
    assert_has_arguments(shutil.copy(program, "./elsewhere"))
    Path("objects").rename("moved")
    assert_has_arguments("moved/ledger")


@pytest.mark.parametrize("compiler, version, packer", [("gcc", 4, "dwp"), ("clang", 5, "llvm-dwp")])
def test_a_package_of_dwo_files(compiler, version, packer):
    program = build("-gsplit-dwarf", f"-gdwarf-{version}", compiler=compiler)
    run(packer, "-o", "ledger.dwp", "audit.dwo", "ledger.dwo")
    for file in Path().glob("*.dwo"):
        file.unlink()
    assert_has_arguments(program)


def test_a_stale_or_missing_dwo_file_is_named():
    program = build("-gsplit-dwarf")
    shutil.copy("audit.dwo", "ledger.dwo")
    assert_explained(program, "ledger.dwo is from another build")
    Path("ledger.dwo").unlink()
    assert_explained(program, "ledger.dwo", "not found")


def test_what_dwz_has_moved():
    program = build(folder="bin")
    run("dwz", "-m", "shared.debug", "-r", program, build(folder="bin", name="twin"))
    assert_has_arguments(program)
    Path("shared.debug").unlink()
    assert_explained(program, "shared.debug", "dwz", "not found")


def test_dwzs_newer_format_is_named():
    program = build()
    run("dwz", "--dwarf-5", "-m", "shared.debug", program, build(name="twin"))
    assert_explained(program, ".debug_sup")


def test_a_debug_file_from_another_build_is_named():
    program = build()
    debug = split_off_debug_file(program, "--add-gnu-debuglink=ledger.debug")
    assert_has_arguments(program)
    shutil.copy(build("-O1", name="other"), debug)
    assert "ledger.debug is from another build" in why_unknown(program)


def embed_symbols(program):
    debug = split_off_debug_file(program)
    run("objcopy", "--strip-debug", debug)
    Path("symbols.xz").write_bytes(lzma.compress(debug.read_bytes()))
    debug.unlink()
    run("objcopy", "--add-section", ".gnu_debugdata=symbols.xz", program)
    return program


def test_gnu_debugdata():
    program = embed_symbols(build())
    assert count("-e", "elwfp:post", "--", program).counts == [CALLS]
    damage(program, ".gnu_debugdata", 40, bytes(8))
    assert "xz data is damaged" in why_unknown(program)


@pytest.fixture
def debuginfod(monkeypatch):
    """A server of .files by build id, which notes what is .asked and stalls while .stalled."""
    finished = threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            build_id = self.path.split("/")[2]
            server.asked.append(build_id)
            if server.stalled:
                finished.wait()
                return
            body = server.files.get(build_id, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.asked, server.stalled = {}, [], False
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
    yield server
    finished.set()
    server.shutdown()
    server.server_close()


def publish(server, program):
    debug = split_off_debug_file(program)
    server.files[re.search(r"Build ID: (\w+)", run("readelf", "-n", program))[1]] = \
        debug.read_bytes()
    debug.unlink()
    return program


def test_debuginfod_is_asked_once_and_not_for_libraries(debuginfod):
    program = publish(debuginfod, build())
    assert_has_arguments(program)
    assert count("-e", "elwfp:post", "--", program).counts == [CALLS]
    assert debuginfod.asked == list(debuginfod.files)


def test_a_stalled_server_is_given_up_and_can_be_asked_again(debuginfod):
    program = publish(debuginfod, build())
    debuginfod.stalled = True
    assert "debuginfod took more than 1 s" in why_unknown(
        program, env={**os.environ, "DEBUGINFOD_MAXTIME": "1"})
    debuginfod.stalled = False
    assert count("-e", "elwfp:post", "--", program).counts == [CALLS]


@pytest.mark.parametrize("embedded", [True, False], ids=["debugdata", "debuginfod"])
def test_a_profile_has_the_names(debuginfod, embedded):
    program = embed_symbols(build()) if embedded else publish(debuginfod, build())
    perf("nee", "record", "-e", "cpu-clock:u", "--", program, "long")
    assert " post\n" in perf("script", "-F", "ip,sym").stdout


@pytest.mark.parametrize("function, arguments", [("scale", [3, 74]), ("carry", [94, 6])])
def test_numbered_arguments_of_a_clone_and_an_inlined_copy(function, arguments):
    program = build()
    assert "scale.constprop" in run("nm", program)
    result = trace("-e", f"elwfp:{function}", "--fetch", "a=$arg1:s32,b=$arg2:s32", "--", program)
    assert result.values == [dict(zip("ab", arguments))] * CALLS
