// SPDX-License-Identifier: GPL-2.0
// usage: java Work rounds N | seconds N
// Builds, sorts and walks trees. Once it is warm, it prints the CPU seconds of every 20 rounds.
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
		List<Double> times = new ArrayList<>();
		while ((rounds ? 20 * times.size() : now() - start) < amount) {
			double before = now();
			for (int done = 0; done < 20; done++)
				round();
			times.add(now() - before);
		}
		times.forEach(System.out::println);
	}
}
