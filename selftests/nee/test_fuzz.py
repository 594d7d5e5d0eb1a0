# SPDX-License-Identifier: GPL-2.0
"""Runs the fuzzers of selftests/fuzz from good input, with a fixed seed."""

import struct
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, TIMEOUT

pytestmark = pytest.mark.host
BASE = 0x400000  # MEMORY_BASE


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def memory(*parts):
    """Puts each part in 128 bytes of its own; at() says where."""
    return b"".join(part.ljust(128, b"\0") for part in parts)


def at(index):
    return BASE + 128 * index


def jitdump():
    def record(kind, body):
        return struct.pack("<IIQ", kind, 16 + len(body), 7) + body

    return (struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 1, 0, 0)
            + record(0, words(0, 4096, 4096, 20, 0) + b"hot\0" + b"\x90" * 20)
            + record(1, words(0, 0, 4096, 8192, 20, 0)) + record(3, b""))


def enclave_lists():
    path = at(7)
    return memory(
        words(at(1), at(3), at(5)),
        words(0xabc540ee14fa48ce, 1, 0, path, 6, 1 << 32, 1 << 20, 0, 2, 3, at(2)),
        words(0xf67ae6230a18a2ce, 1, 0, path, 6, 1 << 33, 4096),
        words(0, 1 << 32, at(4), 3 | 6 << 32, path), words(0),
        words(path, 1 << 32, at(6)), words(path, 1 << 33, 0), b"/e.elf")


def gdb_list(action):
    def section(kind, address, offset, size, link=0, entry=0):
        return struct.pack("<2I4Q2I2Q", 0, kind, 0, address, offset, size, link, 0, 1, entry)

    symbols = bytes(24) + b"".join(struct.pack("<I2BH2Q", name, 0x12, 0, 1, value, 16)
                                   for name, value in [(1, 0), (3, 16)])
    elf = (b"\x7fELF\2\1\1".ljust(16, b"\0")
           + struct.pack("<2HI3QI6H", 1, 62, 1, 0, 0, 144, 0, 64, 0, 0, 64, 4, 3)
           + symbols + b"\0f\0g\0\0\0\0" + bytes(64) + section(8, BASE, 0, 32)
           + section(2, 0, 64, 72, link=3, entry=24) + section(3, 0, 136, 8))
    return memory(words(1 | action << 32, at(1), at(1)), words(at(2), 0, at(3), len(elf)),
                  words(0, at(1), at(3), len(elf)), elf)


SEEDS = {
    "event": [b'elwfp:f@libc+0x10,lwfp:"a,\\"b"%return,elwfp:0x1000', b"enclave:*,enclave:exits",
              b"cpu/a=1,b=2/,usdt:p:n@lib,%sdt_p:n,{a,b}"],
    "filter": [b"di == 3 && (%esi & 0x8) != 0 || -r8:s32 >> 2 < ~'\\n'", b"!flags * 2 ^ $arg3 | 1",
               b'text + 1 == "/etc/hosts" && arg1 <= arg2 - retval', b"arg4 + slice.bytes + arg5",
               b"1+(" * 29 + b'arg2 == "a long string"' + b")" * 29],
    "fetch": [b"n=%di:s32,s=+0(-8(%si)):string $params", b"@a::b+4:x16 @0x10:char[4] @+8 \\-1",
              b"$arg1 $arg9 $stack3:b4@2/32 $stack $retval %xmm0:f64",
              b"a=text:ustring,slice.bytes,+u8(arg2):char,b=arg5", b"%di $params"],
    "usdt": [b"-4@%edi 8@-16(%rsp, %r9d,8) 1@%ah 4f@%xmm1 -2@$-5 %r10b",
             b"8@table+8(%rip) 4@%fs:count@tpoff 8@($sym) 8@QWORD PTR [rsp + 8] 8@OFFSET FLAT:x"],
    "perf_map": [b"\xef\xbb\xbf0X1000\t0x8\tJS:*f a.js:1\r\n\r\nrest\n"
                 b"ffffffffffffff00 10 \xc3\xa9"],
    "jitdump": [jitdump()],
    "enclave_list": [enclave_lists()],
    "gdb_list": [gdb_list(1), gdb_list(2)],
}


@pytest.mark.parametrize("runs", [3000, pytest.param(200000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("parser", SEEDS)
def test_no_input_breaks_the_parser(parser, runs):
    Path("corpus").mkdir()
    for index, seed in enumerate(SEEDS[parser]):
        Path(f"corpus/{index}").write_bytes(seed)
    run = subprocess.run([BUILD / f"selftests/fuzz/{parser}_fuzzer", "-seed=1", f"-runs={runs}",
                          "-max_len=1024", "-malloc_limit_mb=16", "-timeout=60", "-print_funcs=0",
                          "corpus"], stderr=subprocess.PIPE, errors="replace", timeout=3 * TIMEOUT)
    assert run.returncode == 0, f"the input is in {Path.cwd()}\n{run.stderr[-6000:]}"
    assert f"Done {runs} runs" in run.stderr
