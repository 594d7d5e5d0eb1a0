// SPDX-License-Identifier: GPL-2.0
import java.nio.charset.StandardCharsets;
import java.util.function.IntUnaryOperator;

/**
 * Loads, runs and unloads copies of one class, so that each takes the memory of an earlier one.
 * Copy N is called CopyN, and runs under even() or odd() as N is. It prints how many calls it made.
 */
public class Unloading extends ClassLoader {
    static final int CALLS = 3000;
    static int kept;

    public static class Copy0000 implements IntUnaryOperator {
        public int applyAsInt(int n) {
            for (int turn = 0; turn < 500; turn++)
                n = n * 31 ^ turn;
            return n;
        }
    }

    static void call(IntUnaryOperator copy) {
        for (int n = 0; n < CALLS; n++)
            kept += copy.applyAsInt(n);
    }

    static void even(IntUnaryOperator copy) { call(copy); }

    static void odd(IntUnaryOperator copy) { call(copy); }

    static void run(String original, int number) throws Exception {
        byte[] bytes = original.replace("Copy0000", "Copy" + (1000 + number))
                               .getBytes(StandardCharsets.ISO_8859_1);
        Class<?> type = new Unloading().defineClass(null, bytes, 0, bytes.length);
        IntUnaryOperator copy = (IntUnaryOperator) type.getConstructor().newInstance();
        if (number % 2 == 0)
            even(copy);
        else
            odd(copy);
    }

    public static void main(String[] arguments) throws Exception {
        String original = new String(
            Unloading.class.getResourceAsStream("Unloading$Copy0000.class").readAllBytes(),
            StandardCharsets.ISO_8859_1);
        int copies = Integer.parseInt(arguments[0]);
        for (int number = 0; number < copies; number++) {
            run(original, number);
            System.gc();
        }
        System.out.println("applyAsInt: " + copies * CALLS + " calls");
    }
}
