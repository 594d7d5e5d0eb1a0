// SPDX-License-Identifier: GPL-2.0

/**
 * Spends its time in far(), which is inlined and has no call or safepoint, only checks of bounds.
 * With "compare", it spends it in the intrinsic that compares strings. With "stir", it spends it
 * in arithmetic of stir()'s own, between calls of near().
 */
public class Lookups {
    static int far(int[] table, int at) {
        return table[table[table[table[table[table[table[table[at]]]]]]]];
    }

    static int near(int[] table, int at) {
        return table[at];
    }

    static int walk(int[] table, int at) {
        for (long turn = 0; turn < 1000; turn++)
            at = near(table, far(table, at));
        return at;
    }

    static int stir(int[] table, int at) {
        for (int turn = 0; turn < 1000; turn++) {
            at = (((at * at + 1) * at + 2) * at + 3) * at + turn;
            at = (((at * at + 4) * at + 5) * at + 6) * at + turn;
            at = near(table, at & 1023);
        }
        return at;
    }

    static int compare(String[] words) {
        int sum = 0;
        for (int turn = 0; turn < 1000; turn++)
            sum += words[turn & 1].compareTo(words[~turn & 1]);
        return sum;
    }

    public static void main(String[] arguments) {
        int[] table = new int[1 << 10];
        java.util.Arrays.setAll(table, index -> (index * 5 + 1) % table.length);
        String[] words = {"x".repeat(12) + "a", "x".repeat(12) + "b"};
        int kept = 0;
        String mode = arguments.length > 0 ? arguments[0] : "walk";
        for (int call = 0; call < 30000; call++) {
            kept = switch (mode) {
                case "compare" -> kept + compare(words);
                case "stir" -> stir(table, kept);
                default -> walk(table, kept);
            };
        }
        System.out.println(kept);
    }
}
