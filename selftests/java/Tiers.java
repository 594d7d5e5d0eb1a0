// SPDX-License-Identifier: GPL-2.0
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Calls methods through every tier, and prints one line with how often. With an argument it first
 * has them compiled, prints READY and waits for a line.
 */
public class Tiers {
    static final RuntimeException FAILURE = new RuntimeException();
    static final AtomicInteger sharedCalls = new AtomicInteger();
    static int onceCalls, smallCalls, turningCalls, loopingCalls, lockedCalls, throwingCalls;
    static int overloadedCalls, lateCalls, nativeCalls, kept;

    static class Late {
        static int negate(int n) { lateCalls++; return -n; }
    }

    static void once() { onceCalls++; }

    static int small(int n) { smallCalls++; return n + 1; }

    // Its first negative argument needs a class that is not loaded, which deoptimises it.
    static int turning(int n) { turningCalls++; return n < 0 ? Late.negate(n) : n; }

    // Compiled code takes its first call over, and hands it back after the loop.
    static long looping(int turns) {
        loopingCalls++;
        long sum = 0;
        for (int turn = 0; turn < turns; turn++)
            sum = sum * 31 + turn;
        return sum;
    }

    synchronized double locked(double x) { lockedCalls++; return x / 2; }

    static int throwing(int n) {
        throwingCalls++;
        if (n % 4 == 0)
            throw FAILURE;
        return n;
    }

    static int overloaded(int n) { overloadedCalls++; return n; }

    static String overloaded(String text) { overloadedCalls++; return text; }

    static int shared(int n) { return sharedCalls.addAndGet(1) + n; }

    static int caller(int n) { return small(n) + turning(n); }

    static class Sharer extends Thread {
        @Override
        public void run() {
            for (int n = 0; n < 20000; n++)
                shared(n);
        }
    }

    static void run(int calls) throws InterruptedException {
        Thread[] threads = {new Sharer(), new Sharer(), new Sharer()};
        for (Thread thread : threads)
            thread.start();
        Tiers tiers = new Tiers();
        once();
        for (int n = 0; n < calls; n++) {
            kept += caller(n) + overloaded(n) + overloaded("text").length() + (int) tiers.locked(n);
            if (n % 50 == 0) {
                nativeCalls++;
                Runtime.getRuntime().freeMemory();
            }
            try {
                kept += throwing(n);
            } catch (RuntimeException failure) {
                kept--;
            }
        }
        for (int n = 0; n < 5; n++)
            kept += (int) looping(300000);
        for (Thread thread : threads)
            thread.join();
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            run(30000);
            onceCalls = smallCalls = turningCalls = loopingCalls = lockedCalls = throwingCalls = 0;
            overloadedCalls = nativeCalls = 0;
            sharedCalls.set(0);
            System.out.println("READY");
            System.in.read();
        }
        run(30000);
        for (int n = -300; n < 10000; n++)
            kept += turning(n);
        System.out.println(new TreeMap<>(Map.of(
            "Tiers.once", onceCalls, "Tiers.small", smallCalls, "Tiers.turning", turningCalls,
            "Tiers.looping", loopingCalls, "Tiers.locked", lockedCalls,
            "Tiers.throwing", throwingCalls, "Tiers.overloaded", overloadedCalls,
            "Tiers.shared", sharedCalls.get(), "Tiers$Late.negate", lateCalls,
            "java.lang.Runtime.freeMemory", nativeCalls)));
        if (arguments.length > 0)
            System.in.readAllBytes();
    }
}
