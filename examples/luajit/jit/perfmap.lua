-- SPDX-License-Identifier: GPL-2.0
-- usage: LUA_PATH='examples/luajit/?.lua;;' luajit -jperfmap SCRIPT
--
-- Lists each trace in /tmp/perf-PID.map before it first runs, as a LuaJIT built
-- with -DLUAJIT_USE_PERFTOOLS does.
local ffi = require("ffi")
local util = require("jit.util")

ffi.cdef("int getpid(void);")

local function start()
  local map = assert(io.open(("/tmp/perf-%d.map"):format(ffi.C.getpid()), "w"))
  local origin

  jit.attach(function(event, trace, func, pc)
    if event == "start" then
      origin = util.funcinfo(func, pc).loc or "builtin"
    elseif event == "stop" then
      local code, address = util.tracemc(trace)
      map:write(("%x %x TRACE_%d::%s\n"):format(address, #code, trace, origin))
      map:flush()
    end
  end, "trace")
end

return {start = start}
