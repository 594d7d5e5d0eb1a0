# SPDX-License-Identifier: GPL-2.0
"""Recurses in the way that its first argument names, to the depth of its second."""

import functools
import json
import os
import subprocess
import sys
import threading

calls = 0


def descend(depth, bottom=lambda: 0):
    global calls
    calls += 1
    return descend(depth - 1, bottom) + 1 if depth else bottom()


def nested(depth):
    if depth:
        yield from nested(depth - 1)
    yield depth


@functools.cache
def memoised(depth):
    return memoised(depth - 1) + 1 if depth else 0


def deepest_json():
    """How deeply C may still recurse."""
    low, high = 0, 1 << 20
    while high - low > 1:
        middle = (low + high) // 2
        try:
            json.loads("[" * middle + "]" * middle)
            low = middle
        except RecursionError:
            high = middle
    return low


def spin():
    total = 0
    for number in range(3000000):
        total ^= number
    return total


def in_threads(depth, stack_bytes):
    threading.stack_size(stack_bytes)
    results = []
    threads = [threading.Thread(target=lambda: results.extend(descend(depth) for _ in range(5)))
               for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


def in_fork(depth):
    if not os.fork():
        os._exit(descend(depth) != depth)
    return os.wait()[1]


def with_own_trampolines(depth):
    states = [sys.is_stack_trampoline_active()]
    sys.activate_stack_trampoline("perf")
    states += [sys.is_stack_trampoline_active(), descend(10)]
    sys.deactivate_stack_trampoline()
    states += [sys.is_stack_trampoline_active(), descend(depth)]
    os.unlink(f"/tmp/perf-{os.getpid()}.map")
    return states


def until_refused(function):
    """The depth at which it gets RecursionError."""
    descend(0)
    try:
        function(1 << 30)
    except RecursionError as error:
        trace, depth = error.__traceback__, 0
        while trace:
            trace, depth = trace.tb_next, depth + 1
    return depth


WAYS = {
    "plain": descend,
    "generators": lambda depth: descend(0) + next(nested(depth)),
    "threads": lambda depth: in_threads(depth, 0),
    "small_stacks": lambda depth: in_threads(depth, 256 << 10),
    "fork": in_fork,
    "deep_fork": lambda depth: descend(depth, lambda: in_fork(depth)),
    "child": lambda depth: subprocess.check_output([sys.executable, __file__, "plain", str(depth)]),
    "own_trampolines": with_own_trampolines,
    "endless": lambda _: until_refused(descend),
    "endless_through_c": lambda _: until_refused(memoised),
    "then_c": lambda depth: descend(depth, deepest_json),
    "then_spin": lambda depth: descend(depth) + spin(),
    "spin": lambda depth: descend(depth, spin),
    "settings": lambda _: (descend(0), sorted(os.environ.items()), sys.orig_argv, sys.flags,
                           sys._xoptions, list(sys.modules), sys.is_stack_trampoline_active()),
}

sys.setrecursionlimit(200000)
print(WAYS[sys.argv[1]](int(sys.argv[2])))
print(f"descend: {calls} calls")
