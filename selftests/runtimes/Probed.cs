// SPDX-License-Identifier: GPL-2.0
// Calls its methods in bursts, between which .NET compiles their next tiers.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

namespace Shop.Stock
{
	class Box<T>
	{
		public int Puts;

		[MethodImpl(MethodImplOptions.NoInlining)]
		public void Put(T[] items) { Puts++; }
	}

	class Probed
	{
		static int calls;

		[MethodImpl(MethodImplOptions.NoInlining)]
		static void Hot() { calls++; }

		static void Main()
		{
			var box = new Box<string>();
			for (int burst = 0; burst < 10; burst++) {
				for (int n = 0; n < 100; n++)
					Hot();
				box.Put(null);
				Thread.Sleep(150);
			}
			Console.WriteLine($"Hot: {calls} calls\nPut: {box.Puts} calls");
		}
	}
}
