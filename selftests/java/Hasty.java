// SPDX-License-Identifier: GPL-2.0
// Calls last() once, and exits at once.
public class Hasty {
	static int last() {
		return 0;
	}

	static void leave(Runtime runtime) {
		runtime.halt(last());
	}

	public static void main(String[] arguments) {
		leave(Runtime.getRuntime());
	}
}
