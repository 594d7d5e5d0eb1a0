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
		static int smalls, loopings;

		static void Small() { smalls++; }

		// .NET changes tier in the middle of its loop.
		static long Looping(int turns)
		{
			long sum = loopings++;
			for (int turn = 0; turn < turns; turn++)
				sum += turn;
			return sum;
		}

		[MethodImpl(MethodImplOptions.AggressiveOptimization)]
		static void CallSmall()
		{
			for (int n = 0; n < 100; n++)
				Small();
		}

		static void Main()
		{
			var box = new Box<string>();
			for (int burst = 0; burst < 10; burst++) {
				CallSmall();
				Looping(1000000);
				box.Put(null);
				Thread.Sleep(150);
			}
			Console.WriteLine($"Small: {smalls} calls\nLooping: {loopings} calls\nPut: {box.Puts} calls");
		}
	}
}
