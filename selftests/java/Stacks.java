// SPDX-License-Identifier: GPL-2.0
import java.util.zip.Deflater;

/**
 * Spends its time in leaf() and tight(), and in native code under squeeze(). It prints READY once they are
 * compiled, and works for about half a second for each line that it reads.
 */
public class Stacks {
    static final byte[] INPUT = new byte[1 << 16], OUTPUT = new byte[1 << 17];
    static int kept;

    // The length of its loop is not known, so it has a safepoint.
    static int leaf(int n) {
        int sum = 0;
        for (int turn = 0; turn < 300; turn += 1 + (sum & 1)) sum += (turn ^ n) * sum + 1; // LEAF
        return sum;
    }

    static int inlined(int n) {
        return leaf(n) + 1; // INLINED
    }

    static int compiled(int turns) {
        int sum = 0;
        for (int turn = 0; turn < turns; turn++) sum += inlined(turn); // COMPILED
        return sum;
    }

    // This one has none.
    static int tight(int n) {
        for (int turn = 0; turn < 300; turn++)
            n += turn * n + 1;
        return n;
    }

    static int aroundTight(int turns) {
        int sum = 0;
        for (int turn = 0; turn < turns; turn++)
            sum += tight(turn);
        return sum;
    }

    static void squeeze() {
        Deflater deflater = new Deflater();
        deflater.setInput(INPUT);
        deflater.finish();
        kept += deflater.deflate(OUTPUT);
        deflater.end();
    }

    // It is called too seldom to be compiled.
    static void interpreted(int turns) {
        kept += compiled(turns); // INTERPRETED
        kept += aroundTight(turns / 2);
        squeeze();
    }

    public static void main(String[] arguments) throws Exception {
        new java.util.Random(1).nextBytes(INPUT);
        for (int call = 0; call < 6000; call++)
            kept += compiled(10) + aroundTight(10);
        System.out.println("READY");
        while (System.in.read() >= 0) {
            for (int call = 0; call < 100; call++)
                interpreted(4000); // MAIN
            System.out.println("done");
        }
    }
}
