# SPDX-License-Identifier: GPL-2.0
# Renders pages with the standard library. Given names, it counts their calls with TracePoint.
calls = Hash.new(0)
TracePoint.new(:call) { |point| calls[point.method_id.to_s] += 1 }.enable unless ARGV.empty?
require "erb"

page = "<ul><% items.each do |item| %><li><%= ERB::Util.url_encode(item) %></li><% end %></ul>\n"
50.times do |number|
  items = Array.new(number) { |index| "a b#{index}" }
  ERB.new(page).result(binding)
  ERB.new(page, trim_mode: "-").result_with_hash(items: items)
end
ARGV.each { |name| puts "#{name}: #{calls[name]} calls" }
