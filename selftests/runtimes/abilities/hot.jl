# SPDX-License-Identifier: GPL-2.0
# See test_runtime_abilities.py.
const calls = Ref(0)
const kept = Ref(0)

function hot(number)
    calls[] += 1
    number + 1
end

@noinline function spin(sum)
    for turn in 1:100000
        sum = xor(sum * 31, turn)
    end
    sum
end

@noinline function outer(turns)
    for _ in 1:turns
        kept[] = spin(kept[])
    end
end

println("READY")
flush(stdout)
readline() == "spin" && outer(4000)
for _ in 1:300
    hot(4242)
end
println("hot: ", calls[], " calls")
