# SPDX-License-Identifier: GPL-2.0
# See test_runtime_abilities.py.
$calls = 0

def hot(number)
  $calls += 1
  number + 1
end

def spin
  sum = turn = 0
  sum ^= turn += 1 while turn < 20000
  sum
end

def now = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)

def outer(seconds)
  finish = now + seconds
  spin while now < finish
end

STDOUT.sync = true
puts "READY"
# YJIT compiles a method when it is called, and never in the middle of a loop.
60.times { outer(0.008) } if STDIN.gets.to_s.strip == "spin"
# The arguments' types differ, for which YJIT would compile another entry.
150.times { hot(4242) + hot(4242.0) }
puts "hot: #{$calls} calls"
