# SPDX-License-Identifier: GPL-2.0
# A method of many basic blocks, most of which run many times a call.
def digits(number)
  count = 0
  while number > 0
    count += number.odd? ? 2 : 1
    number /= 10
  end
  count
end

def report(number) = digits(number).to_s

calls = Integer(ARGV.fetch(0, 400))
calls.times { |number| report(number + 10**12) }
puts "digits: #{calls} calls"
