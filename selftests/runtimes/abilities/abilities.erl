% SPDX-License-Identifier: GPL-2.0
% See test_runtime_abilities.py.
-module(abilities).
-export([main/0]).

hot(Number) -> put(calls, get(calls) + 1), Number + 1.

spin(0, Sum) -> Sum;
spin(Left, Sum) -> spin(Left - 1, (Sum * 31) band 65535 bxor Left).

outer(0) -> 0;
outer(Turns) -> spin(100000, Turns) + outer(Turns - 1).

main() ->
    put(calls, 0),
    io:format("READY~n"),
    case io:get_line("") of
        "spin\n" -> [put(kept, outer(10)) || _ <- lists:seq(1, 100)];
        _ -> ok
    end,
    [hot(Number) || Number <- lists:duplicate(300, 4242)],
    io:format("hot: ~b calls~n", [get(calls)]),
    halt().
