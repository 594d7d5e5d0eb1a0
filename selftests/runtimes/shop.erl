% SPDX-License-Identifier: GPL-2.0
% Makes local, external and tail calls, enough of them for the process to be preempted.
-module(shop).
-export([main/0, price/1]).

price(Item) -> Item + 1.

walk(0, Sum) -> Sum;
walk(Left, Sum) -> walk(Left - 1, Sum + price(Left) + shop:price(Left)).

main() ->
    walk(3000, 0),
    io:format("price: 6000 calls~nwalk: 3001 calls~n"),
    halt().
