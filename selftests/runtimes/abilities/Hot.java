// SPDX-License-Identifier: GPL-2.0
// See test_runtime_abilities.py.
public class Hot {
	static int calls, kept;

	static int hot(int number) { calls++; return number + 1; }

	static int spin(int depth) {
		int sum = depth > 0 ? spin(depth - 1) : 0;
		for (int turn = 0; turn < 100000; turn++)
			sum = sum * 31 ^ turn;
		return sum;
	}

	static void outer(int turns) {
		for (int turn = 0; turn < turns; turn++)
			kept ^= spin(5);
	}

	public static void main(String[] arguments) throws Exception {
		// A server that is attached to has been running for a while.
		for (int turn = 0; arguments.length > 0 && turn < 50000; turn++)
			hot(4242);
		if (arguments.length > 0)
			Thread.sleep(200);
		calls = 0;
		System.out.println("READY");
		if (System.in.read() == 's')
			outer(500);
		for (int turn = 0; turn < 300; turn++)
			hot(4242);
		System.out.println("hot: ".concat(String.valueOf(calls)).concat(" calls"));
	}
}
