// SPDX-License-Identifier: GPL-2.0
// usage: java Work rounds N | seconds N
// Builds, sorts and walks trees, and prints the CPU seconds that this took once it was warm.
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

public class Work {
	record Tree(String key, List<Tree> branches) {}

	static long kept;

	static Tree build(int depth, long seed) {
		if (depth == 0)
			return new Tree(String.valueOf(seed * 2654435761L % 100003), List.of());
		return new Tree(null, List.of(build(depth - 1, seed * 2), build(depth - 1, seed * 2 + 1)));
	}

	static List<String> collect(Tree tree, List<String> keys) {
		if (tree.key != null)
			keys.add(tree.key);
		tree.branches.forEach(branch -> collect(branch, keys));
		return keys;
	}

	static void round() {
		List<String> keys = collect(build(13, 1), new ArrayList<>());
		keys.sort(Comparator.comparing(String::length).thenComparing(Comparator.naturalOrder()));
		kept += keys.get(0).length();
	}

	static double now() {
		return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() / 1e9;
	}

	public static void main(String[] arguments) {
		boolean rounds = arguments[0].equals("rounds");
		double amount = Double.parseDouble(arguments[1]);

		for (int warming = 0; warming < 200; warming++)
			round();
		double start = now();
		for (int done = 0; (rounds ? done : now() - start) < amount; done++)
			round();
		System.out.println(now() - start);
	}
}
