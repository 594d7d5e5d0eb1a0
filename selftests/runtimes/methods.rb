# SPDX-License-Identifier: GPL-2.0
# Methods that no entry of YJIT's would count rightly. Each is called 400 times.
module Shop
  def self.price(count) = count * 3
end

class Shop::Cart
  def empty? = true

  def price(count = 1, tax = rate) = count * tax

  def rate = 2

  def refuse(depth)
    depth > 0 ? refuse(depth - 1) : raise("refused")
  end

  def nap = sleep(0.0005)

  def outer
    def inner = 1
  end
end

Shop::Cart.class_eval "def late(text) = text.size"
cart = Shop::Cart.new
work = lambda do
  100.times do |number|
    cart.empty?
    cart.price(*[number, 1.5].first(number % 3))
    cart.send(:late, "#{Shop.price(number)}")
    cart.refuse(3) rescue nil if number % 4 == 0
    Fiber.new { cart.nap }.resume
  end
end
work.call
Array.new(2) { Thread.new(&work) }.each(&:join)
Process.wait(fork(&work))
puts "methods: 400 calls"
