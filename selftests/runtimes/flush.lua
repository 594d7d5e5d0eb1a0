-- SPDX-License-Identifier: GPL-2.0
-- Calls two functions before and after a flush, in the other order, so that the
-- traces swap numbers. Prints the calls that each made while it had a trace.
local util = require("jit.util")

local function first(n) return n * 3 + 1 end
local function second(n) return n * n - 5 end

local traced = {[first] = 0, [second] = 0}

local function drive(callee, trace, calls)
  for n = 1, calls do
    if util.traceinfo(trace) then traced[callee] = traced[callee] + 1 end
    callee(n)
  end
end
jit.off(drive)

jit.flush()
drive(first, 1, 1000)
drive(second, 2, 2000)
jit.flush()
drive(second, 1, 3000)
drive(first, 2, 500)
print(("first: %d calls\nsecond: %d calls"):format(traced[first], traced[second]))
