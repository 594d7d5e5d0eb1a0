# SPDX-License-Identifier: GPL-2.0
# Methods of many basic blocks, most of which run many times a call. One starts with its loop.
def digits(number)
  count = 0
  while number > 0
    count += number.odd? ? 2 : 1
    number /= 10
  end
  count
end

def drain(left)
  left -= 1 while left > 0
end

def report(number) = drain(digits(number)).to_s

calls = Integer(ARGV.fetch(0, 400))
calls.times { |number| report(number + 10**12) }
puts "digits: #{calls} calls"
