# SPDX-License-Identifier: GPL-2.0
"""--fetch, and --filter by name, in files, generated code, loaded images and enclaves."""

import pytest

from enclaves import CHECK_ACCOUNT, EXAMPLE, needs_sgx
from harness import IMAGES, LOADER, count, perf, refusal
from traces import CALLER, STEP, column, trace

WIDE = {
    "%di:s32": -5, "%edi": "0xfffffffb", "%RDI:U8": 251, "%di:x16": "0xfffb", "%si": hex(1 << 40),
    "$arg2:u64": 1 << 40, "$arg4:char": ord("q"), "$arg6:s8": 6, "$arg7:u32": 7, "$arg8:s64": -8,
    "$stack1:u8": 7, "+16($stack):s16": -8, "%xmm0": 0.1, "%xmm1:f32": 0.5, "\\-3:s32": -3,
    "+0(%dx):s16": -1, "+2(%dx):b3@2/8": 5, "+0(+8(%dx)):string": "first",
    "+u1(+u8(+0x10($arg3))):ustring": "ast", "-1(+8(%di))": None, "@level": "0xfffffff9",
    "@level:s32": -7, "@greeting:string": "hello", "@greeting+1:char[3]": "ell",
    "@+1:char[3]": "ELF", "@0:u8": None,
}


def test_every_kind_of_operand(workload):
    target = workload(CALLER)
    wanted = {**WIDE, f"@{target.ready[3]}:s8": -7}
    fetch = ", ".join(f"v{index}={operand}" for index, operand in enumerate(wanted))
    run = trace("-e", "elwfp:wide", "--fetch", fetch, *target.drive("wide 0"))
    assert dict(zip(wanted, run.values[0].values())) == wanted


@pytest.mark.slow
def test_bad_pointers_and_hostile_strings_in_json():
    run = trace(*STEP, "--fetch", "s=+0(%si):string", "--", CALLER, "strings")
    assert column(run, "i") == list(range(7)) and not run.stderr
    assert column(run, "s") == ['"q" \\\n\033[31m\ufffd\x9b café %s', None, None, None,
                                "x" * 1000, "xx", "paged in"]
    assert run.hits[0]["comm"] == 'a\n\033[2J"\ufffd'


def test_bad_pointers_and_hostile_strings_in_text():
    output = perf("nee", "trace", "-e", "elwfp:step", "--fetch", "s=%si:string", "--", CALLER,
                  "strings").stdout
    assert [line.split(" s=")[1] for line in output.splitlines()] == [
        r'"\"q\" \\\n\x1b[31m\xff\xc2\x9b café %s"', "(fault)", "(fault)", "(fault)",
        f'"{"x" * 1000}"...', '"xx"', '"paged in"']
    assert output.startswith(r'a\x0a\x1b[2J"\xff ')


def test_filters_take_fetched_names_and_strings():
    run = trace(*STEP, "--fetch", "s=%si:string,flags=%dx:s32",
                "--filter", 's == "an even number" && flags != 0 && -i < -2', "--", CALLER,
                "steps", 11)
    assert column(run, "i") == [4, 8, 10]
    assert count("-e", "elwfp:step", "--filter", 'si != "odd"', "--", CALLER, "steps",
                 11).counts == [6]


@pytest.mark.slow
def test_a_probe_by_address_and_generated_code(puppet):
    puppet.ask("publish 0 made\x1b[2J")
    run = trace("-e", f"elwfp:made*,elwfp:{puppet.hot:#x}", "--fetch", "$arg1:u32",
                *puppet.drive("call 0 2; call hot 1"))
    assert [(hit["symbol"], hit["args"]) for hit in run.hits] == [
        ("made\x1b[2J", {"arg1": 0}), ("made\x1b[2J", {"arg1": 1}), (None, {"arg1": 0})]


def test_a_loaded_image():
    image = IMAGES / "image.so"
    run = trace("-e", "elwfp:checksum", "--fetch", "n=$arg1:u64 w=@weights+2:u8", "--image", image,
                "--", LOADER, "--calls", 3, "--work", 1, image)
    assert run.values == [{"n": index, "w": 7} for index in range(3)]


@needs_sgx
def test_an_enclave():
    run = trace(*CHECK_ACCOUNT, "--fetch", "at=%di:u64,calls=+8(%dx):u64,back=$stack0,bad=@16",
                "--fetch", "caller=@audit_batch:u8", "--filter", "at >= 98", "--", EXAMPLE, "-n", 2)
    assert column(run, "at") == [98, 99] * 2 and column(run, "calls") == [98, 99, 198, 199]
    assert {hit["symbol"] for hit in run.hits} == {"check_account"}
    assert column(run, "bad") == [None] * 4 and all(column(run, "caller"))
    assert all(abs(int(hit["args"]["back"], 16) - int(hit["ip"], 16)) < 4096 for hit in run.hits)


@pytest.mark.slow
@pytest.mark.parametrize("options, cause", [
    ("--fetch @levl", "has that symbol: @<HERE>levl"),
    ("--fetch @own_level", "thread-local"),
    ("--fetch $retval", "%return"),
    ("--fetch a=%di,b=%si --filter c==1", "(there are a, b): <HERE>c==1")])
def test_what_a_site_lacks_is_named(workload, options, cause):
    target = workload(CALLER)
    # The C library has a step() too.
    assert cause in refusal("trace", "-e", "elwfp:step@caller", *options.split(), "-p", target.pid)
    assert target.ask("steps 2") == "caller: 2 calls\n"
