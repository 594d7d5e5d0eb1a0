// SPDX-License-Identifier: GPL-2.0
import java.lang.management.ManagementFactory;
import javax.management.ObjectName;

/** Has two methods compiled, prints READY, and calls them once it has read a line. */
public class Calls {
    static final RuntimeException FAILURE = new RuntimeException();

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static int checked(int n) {
        if (n % 4 == 0)
            throw FAILURE;
        return n;
    }

    static int run(int rounds) {
        int sum = 0;
        for (int n = 0; n < rounds; n++) {
            try {
                sum += fibonacci(3) + checked(n);
            } catch (RuntimeException failure) {
                sum--;
            }
        }
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        run(2000);
        ManagementFactory.getPlatformMBeanServer().invoke(
            new ObjectName("com.sun.management:type=DiagnosticCommand"), "compilerPerfmap", null, null);
        System.out.print("READY ");
        System.out.println(ProcessHandle.current().pid());
        System.in.read();
        System.out.println(run(100));
        System.in.readAllBytes();
    }
}
