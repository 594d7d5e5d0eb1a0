# SPDX-License-Identifier: GPL-2.0
"""perf nee trace shows the arguments that programs say they gave, ours and real ones."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from backends import need
from enclaves import EXAMPLE, needs_sgx
from harness import LOADER, NOBODY, TIMEOUT, count
from usdt import FIXTURES, GUARDED, JAVA, POSTGRES, PYTHON, listed, trace

BUILDS = ["gcc", "gcc-O0", "gcc-no-pie", "gcc-pic", "gcc-library", "clang", "clang-registers"]


@pytest.mark.parametrize("build", [
    pytest.param(build, marks=() if build in ("gcc", "clang") else pytest.mark.slow)
    for build in BUILDS])
def test_every_shape_has_the_programs_own_value(build):
    result = trace("-e", "usdt:shape:*", "--", FIXTURES / f"shapes-{build}")
    expected = [(f"shape:{name}", {f"arg{number}": json.loads(value)
                                   for number, value in enumerate(values, 1)})
                for name, *values in map(str.split, result.stdout.splitlines())]
    assert expected and [(hit["symbol"], hit["args"]) for hit in result.hits] == expected


@pytest.mark.host
def test_the_compilers_did_emit_every_shape():
    files = [FIXTURES / f"shapes-{build}" for build in BUILDS] + [FIXTURES / "libshapes.so"]
    operands = {argument["operand"] for path in files for site in listed(path)
                for argument in site["args"]
                if site["name"] not in ("high_bytes", "sums", "unreadable")}
    for shape in (r"-1@%\w+l", r"2@%\wx", r"-4@%r\d+d", r"-8@\$-\d{11}", r"4@\$-16",
                  r"-4@\(%\w+\)", r"-8@-\d+\(%r[bs]p\)", r".*\(%\w+,%\w+,4\)",
                  r"-4@8\+global\(%rip\)", r"-4@table\(,%\w+,4\)", r"8@\$table\+4", r"4f@%e\w+",
                  r"8f@%xmm\d+", r"-4@%fs:\d+\+\w+@tpoff", r"-2@%fs:.*\(%\w+.*"):
        assert any(re.fullmatch(shape, operand) for operand in operands), shape


def test_an_images_symbols_are_where_it_was_loaded():
    image = FIXTURES / "image.so"
    result = trace(*GUARDED, "--image", image, "--", LOADER, "--calls", 3, image)
    assert result.values == [[0, 1001], [1, 1002], [2, 1003]]


@needs_sgx
def test_arguments_are_read_inside_an_enclave():
    enclave = FIXTURES / "enclave.elf"
    result = trace("-e", "usdt:test:*", "--image", enclave, "--", EXAMPLE, "-n", 1, enclave)
    assert result.values == [[0, 1001], [1, 1002], [2, 1003], [2.5, -5, 3]]


def test_libstdcxx_throw():
    result = trace("-e", "usdt:libstdcxx:throw", "--", FIXTURES / "thrower")
    assert len(result.values) == 7 and result.values == [
        [int(pointer, 16) for pointer in line.split()] for line in result.stdout.splitlines()]


def test_python_function_return(workload):
    if PYTHON.name != "python3.11":
        pytest.skip("there is no python3.11, the last that has this probe")
    Path("busy.py").write_text("import os\n" + "\n" * 9000 + "def leaf(): return 1\n"
                               "print('READY', os.getpid(), flush=True)\n"
                               "print(sum(leaf() for _ in range(int(input()))), flush=True)\n"
                               "input()\n")
    target = workload(PYTHON, "-S", "busy.py")
    result = trace("-e", "usdt:python:function-return", "--filter", "arg3 == 9002",
                   "--fetch", "name=+0(arg2):string,line=arg3", *target.drive("25"))
    assert result.stdout == "25\n" and result.values == [["leaf", 9002]] * 25


@pytest.mark.slow
def test_hotspot_collections():
    source = Path(__file__).parents[1] / "usdt/Collector.java"
    subprocess.run([JAVA / "bin/javac", "-J-Xint", "-d", ".", source], check=True, timeout=TIMEOUT)
    result = trace("-e", "usdt:hotspot:gc__begin,usdt:hotspot:mem__pool__gc__end", "--",
                   JAVA / "bin/java", "-Xint", "-XX:+UseSerialGC", "-Xmx64m", "-Xlog:gc",
                   "Collector")
    assert result.stdout.count("Pause Full (System.gc())") == result.values.count([1]) == 3
    # Each pool's name and its length, after the manager's, and then four sizes
    pools = [values for values in result.values if len(values) == 8]
    assert {values[3] for values in pools} >= {len("Eden Space"), len("Tenured Gen")}
    assert all(used <= committed for *_, used, committed, _ in pools)


class Postgres:
    """A server that runs as nobody, and listens only on a socket in its own folder."""

    def __init__(self, spawn, folder):
        user = {**NOBODY, "cwd": folder}
        subprocess.run([POSTGRES / "initdb", "--no-sync", "--no-locale", "-A", "trust",
                        "-U", "test", "data"], check=True, stdout=subprocess.DEVNULL,
                       timeout=3 * TIMEOUT, **user)
        self.process = spawn(POSTGRES / "postgres", "-D", "data", "-k", folder, "-h", "", "-F",
                             "-B", 321, "--autovacuum=off", "--bgwriter-lru-maxpages=0",
                             stderr=subprocess.PIPE, **user)
        self.client = [POSTGRES / "psql", "-XAtq", "-h", folder, "-p", "5432", "-U", "test",
                       "postgres"]
        self.await_log("ready to accept connections")

    def await_log(self, pattern):
        return next(filter(None, (re.search(pattern, line) for line in self.process.stderr)))

    def query(self, text):
        return subprocess.run([*self.client, "-c", text], capture_output=True, text=True,
                              check=True, timeout=TIMEOUT).stdout


@pytest.fixture
def postgres(spawn):
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, NOBODY["user"], NOBODY["group"])
        server = Postgres(spawn, folder)
        yield server
        server.process.terminate()
        assert server.process.wait(TIMEOUT) == 0


@pytest.mark.host
def test_postgresqls_new_connections_on_a_stock_kernel(postgres):
    need("uprobes")
    # Each session loads plpgsql for itself, after it has been forked.
    session = 'for i in 1 2 3 4 5; do "$@" -c "SELECT 1" -c "DO \'BEGIN END\'"; done'
    events = "usdt:postgresql:query__start,elwfp:PostgresMain,elwfp:plpgsql_inline_handler"
    run = count("--wait", "-e", events, "-p", postgres.process.pid, "--", "sh", "-c", session, "sh",
                *postgres.client)
    assert (run.counts, run.inexact) == ([10, 5, 5], [False] * 3), run.stderr
    assert postgres.query("SELECT 42") == "42\n"
    assert "perf-nee" not in Path(f"/proc/{postgres.process.pid}/maps").read_text()


@pytest.mark.slow
def test_postgresql(postgres):
    checkpointer = postgres.query(
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'").strip()
    postgres.query("CREATE TABLE numbers AS SELECT generate_series(1, 5000)")
    result = trace("-e", "usdt:postgresql:checkpoint__done", "-p", checkpointer, "--",
                   *postgres.client, "-c", "CHECKPOINT")
    written, *files = map(int, postgres.await_log(
        r"wrote (\d+) buffers.* (\d+) WAL file\(s\) added, (\d+) removed, (\d+) recycled").groups())
    assert written > 20 and result.values == [[written, 321, *files]]

    # A session is a child of the server, forked after the probe was armed.
    queries = ["SELECT 1", "SELECT count(*) FROM numbers"]
    session = ["-p", postgres.process.pid, "--", *postgres.client,
               "-c", queries[0], "-c", queries[1]]
    result = trace("-e", "usdt:postgresql:query__start", "--fetch", "text=arg1:string", *session)
    assert result.stdout == "1\n5000\n" and result.values == [[query] for query in queries]
    assert count("-e", "usdt:postgresql:query__done", *session).counts == [2]
    assert {site["semaphore_count"] for site in listed("-p", postgres.process.pid, "postgresql:*")
            } == {0}
