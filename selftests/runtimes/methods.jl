# SPDX-License-Identifier: GPL-2.0
# One function, which Julia compiles for two types.
const calls = Ref(0)

function price(item)
    calls[] += 1
    item * 3
end

function total(count)
    for item in 1:count
        price(item)
        price(item / 2)
    end
end

total(200)
price(7)
println("price: ", calls[], " calls")
