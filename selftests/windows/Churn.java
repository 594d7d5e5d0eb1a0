// SPDX-License-Identifier: GPL-2.0
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/**
 * Takes methods through both compilers and back, with collections, faults and stack overflows.
 * Once it is warm it prints READY, and waits for input or its end.
 */
public class Churn {
    interface Shape { int area(int side); }

    static class Square implements Shape { public int area(int side) { return side * side; } }

    static class Cube implements Shape { public int area(int side) { return 6 * side * side; } }

    static class Late { static int offset = 7; }

    int field = 3;

    static int read(Churn from) { return from.field; }

    static int divide(int a, int b) { return a / b; }

    static int late(int i, boolean now) { return now ? Late.offset + i : i; }

    static int endless(int depth) { return endless(depth + 1) + 1; }

    static int guarded(Churn from, int i) {
        try {
            return read(from) + divide(i, i % 5000);
        } catch (NullPointerException | ArithmeticException error) {
            return -1;
        }
    }

    static long round(int round) {
        // A second class, loaded late, undoes the code that assumed only one.
        Shape shape = round < 3 ? new Square() : new Cube();
        Map<String, int[]> kept = new HashMap<>();
        Churn churn = new Churn();
        long sum = 0;
        for (int i = 0; i < 30000; i++) {
            sum += shape.area(i & 63) + guarded(i % 7001 == 0 ? null : churn, i);
            sum += late(i, round > 1);
            kept.put(Integer.toString(i % 500), new int[i % 200]);
        }
        try {
            endless(0);
        } catch (StackOverflowError error) {
            sum += kept.size();
        }
        return sum;
    }

    public static void main(String[] arguments) throws InterruptedException, IOException {
        long sum = round(0) + round(1);
        System.out.println("READY");
        System.in.read();

        // Its collections stop the main thread at the polls of its returns.
        Thread other = new Thread(() -> {
            for (int count = 0; count < 5; count++) {
                round(0);
                System.gc();
            }
        });
        other.start();
        for (int round = 1; round < 6; round++) {
            sum = sum * 31 + round(round);
        }
        other.join();
        System.out.println(sum);
        System.in.readAllBytes();
    }
}
