// SPDX-License-Identifier: GPL-2.0

/** Passes values of each type. test_java_probes.py has what they are. */
public class Values {
    static final String[] TEXTS = {"bob", "caf\u00e9", "\u65e5\u672c\ud83d\ude00", "", null,
                                   "x".repeat(2000)};

    static double primitives(boolean flag, byte tiny, char letter, short small, int plain,
                             long large, float single, double real) {
        return real * 2;
    }

    // Compiled code has the last of each kind on the stack.
    long many(int a, int b, int c, int d, int e, long f, double p, double q, double r, double s,
              double t, double u, double v, double w, float x, int z) {
        return f - 1;
    }

    String echo(String query, int limit) { return query; }

    public static void main(String[] arguments) {
        Values values = new Values();
        primitives(true, (byte) -2, 'A', (short) -300, -70000, -1L << 40, 1.5f, -2.25);
        values.many(1, 2, 3, 4, 5, -6, 0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5f, -9);
        for (int index = 0; index < TEXTS.length; index++)
            values.echo(TEXTS[index], index);
    }
}
