// SPDX-License-Identifier: GPL-2.0

// Calls the methods of Hot, and prints how often. With an argument, it first
// compiles them, prints READY PID and waits for a line.
public class Probed {
    static final int WARM_UP = 20000, MARK = 7;

    static class Hot {
        static int depth;
        int factor = 3;

        static int plain(int n) { return n + 1; }

        int virtual(int n, long[][] table, String label) { return n * factor; }

        // Its first negative argument needs a class that is not loaded, which deoptimises it.
        static int branchy(int mark, int n) { return n < 0 ? Late.negate(n) : n + mark; }

        // Its first instruction touches the stack ahead, and is the one that faults.
        static int deep() {
            depth++;
            return deep() + 1;
        }
    }

    static class Late {
        static int negate(int n) { return -n; }
    }

    static void branch(int mark, int calls) {
        for (int i = 0; i < calls; i++)
            Hot.branchy(mark, i);
    }

    static void call(int calls) {
        Hot hot = new Hot();
        for (int i = 0; i < calls; i++) {
            Hot.plain(i);
            hot.virtual(i, null, null);
        }
    }

    static void report(String name, int calls) {
        System.out.println(name.concat(": ").concat(String.valueOf(calls)).concat(" calls"));
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            call(WARM_UP);
            System.out.println("READY ".concat(String.valueOf(ProcessHandle.current().pid())));
            System.in.read();
        }
        call(1000);
        report("plain", 1000);

        branch(MARK, 300);
        Hot.branchy(0, -1);
        branch(0, WARM_UP);
        branch(MARK, 40);
        report("branchy", 340);

        try {
            Hot.deep();
        } catch (StackOverflowError expected) {
            report("deep", Hot.depth);
        }
    }
}
