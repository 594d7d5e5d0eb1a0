// SPDX-License-Identifier: GPL-2.0
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.FutureTask;

/**
 * For each word that it reads, such as Copy1234, it unloads the last copy of one class and runs a
 * new one of that name, which takes the same memory. Its thread has that name meanwhile.
 */
public class Replacing extends ClassLoader {
    static final long NANOSECONDS_A_COPY = 200_000_000;
    static int kept;

    public static class Copy0000 implements Runnable {
        public void run() {
            for (long end = System.nanoTime() + NANOSECONDS_A_COPY; System.nanoTime() < end;)
                work();
        }

        void work() {
            for (int call = 0; call < 20; call++)
                shared();
        }
    }

    // The frames of these two are the same under any copy.
    public static void shared() {
        kept += spin(1);
    }

    static int spin(int n) {
        for (int turn = 0; turn < 50; turn++)
            n = n * 31 ^ turn;
        return n;
    }

    static void run(String original, String name) throws Exception {
        byte[] bytes = original.replace("Copy0000", name).getBytes(StandardCharsets.ISO_8859_1);
        Class<?> type = new Replacing().defineClass(null, bytes, 0, bytes.length);
        Runnable copy = (Runnable) type.getConstructor().newInstance();
        Thread.currentThread().setName(name);
        copy.run();
    }

    static Void serve() throws Exception {
        String original = new String(
            Replacing.class.getResourceAsStream("Replacing$Copy0000.class").readAllBytes(),
            StandardCharsets.ISO_8859_1);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        run(original, "Copy0001");
        System.out.println("READY");
        for (String line; (line = input.readLine()) != null; System.out.println("done")) {
            for (String name : line.split(" ")) {
                System.gc();
                run(original, name);
            }
        }
        return null;
    }

    // The kernel is not told the name of the first thread.
    public static void main(String[] arguments) throws Exception {
        FutureTask<Void> task = new FutureTask<>(Replacing::serve);
        new Thread(task).start();
        task.get();
    }
}
