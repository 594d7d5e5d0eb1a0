// SPDX-License-Identifier: GPL-2.0

/** Asks for three collections. */
public class Collector {
	public static void main(String[] arguments) {
		for (int round = 0; round < 3; round++)
			System.gc();
	}
}
