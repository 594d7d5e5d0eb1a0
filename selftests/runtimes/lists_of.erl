% SPDX-License-Identifier: GPL-2.0
% Spends its time 300 calls deep, and then in a BIF.
-module(lists_of).
-export([main/0]).

spin(0, Sum) -> Sum;
spin(Left, Sum) -> spin(Left - 1, (Sum * 31) band 65535 bxor Left).

descend(0) -> spin(30000000, 0) + 1;
descend(Depth) -> descend(Depth - 1) + 1.

reverse(0, List) -> List;
reverse(Turns, List) -> reverse(Turns - 1, lists:reverse(List, [])).

main() ->
    put(deep, descend(300)),
    put(list, reverse(100000, lists:seq(1, 1000))),
    halt().
