// SPDX-License-Identifier: GPL-2.0
// See test_runtime_abilities.py.
using System;

class Abilities
{
	static int calls, kept;

	static int hot(int number) { calls++; return number + 1; }

	static int spin(int depth)
	{
		int sum = depth > 0 ? spin(depth - 1) : 0;
		for (int turn = 0; turn < 100000; turn++)
			sum = sum * 31 ^ turn;
		return sum;
	}

	static void outer(int turns)
	{
		for (int turn = 0; turn < turns; turn++)
			kept ^= spin(5);
	}

	static void Main()
	{
		Console.WriteLine("READY");
		if (Console.ReadLine() == "spin")
			outer(300);
		for (int turn = 0; turn < 300; turn++)
			hot(4242);
		Console.WriteLine($"hot: {calls} calls");
	}
}
