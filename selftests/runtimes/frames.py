# SPDX-License-Identifier: GPL-2.0
"""Calls a function, a generator and a coroutine, and prints how often."""

import asyncio


def plain(number):
    return number


def three(number):
    yield from (number, number, number)


async def pauses():
    await asyncio.sleep(0)


async def main():
    for number in range(50):
        plain(number)
        list(three(number))
        await pauses()


asyncio.run(main())
print("plain: 50 calls\nthree: 50 calls\npauses: 50 calls")
