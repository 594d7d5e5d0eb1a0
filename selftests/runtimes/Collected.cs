// SPDX-License-Identifier: GPL-2.0
// Threads build lists and throw, while the collector stops them anywhere and walks their stacks.
using System;
using System.Threading;

class Collected
{
	class Link { public Link Next; public long Value; }

	const int THREADS = 3, ROUNDS = 300, LINKS = 1000;

	static Link Prepend(Link next, long value) => new Link { Next = next, Value = value };
	static long ValueOf(Link link) => link.Value;
	static Link After(Link link) => link.Next;
	static long Add(long sum, long value) => sum + value;

	static void Check(long sum)
	{
		try {
			if (sum == LINKS * (LINKS - 1) / 2)
				throw new InvalidOperationException();
		} catch (InvalidOperationException) {
			return;
		}
		Environment.Exit(1);
	}

	static void Work()
	{
		for (int round = 0; round < ROUNDS; round++) {
			Link list = null;
			long sum = 0;
			for (int value = 0; value < LINKS; value++)
				list = Prepend(list, value);
			for (; list != null; list = After(list))
				sum = Add(sum, ValueOf(list));
			Check(sum);
		}
	}

	static void Main()
	{
		var threads = new Thread[THREADS];
		for (int n = 0; n < THREADS; n++)
			(threads[n] = new Thread(Work)).Start();
		foreach (Thread thread in threads) {
			while (!thread.Join(1))
				GC.Collect(0);
		}
		foreach (string name in new[] { "Prepend", "ValueOf", "After", "Add" })
			Console.WriteLine($"{name}: {THREADS * ROUNDS * LINKS} calls");
		Console.WriteLine($"Check: {THREADS * ROUNDS} calls");
	}
}
