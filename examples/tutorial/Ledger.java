// SPDX-License-Identifier: GPL-2.0
import java.util.HashMap;
import java.util.Map;

/**
 * usage: java Ledger [ENTRIES]
 *
 * Posts entries to accounts, and refuses one in 25,000. With no number it runs until it is killed.
 */
public class Ledger {
    private final Map<String, Long> balances = new HashMap<>();

    static boolean isWellFormed(String account) {
        return account.matches("[A-Z]{2}-[0-9]+");
    }

    boolean post(String account, long cents) {
        if (!isWellFormed(account))
            return false;
        balances.merge(account, cents, Long::sum);
        return true;
    }

    public static void main(String[] words) {
        long entries = words.length > 0 ? Long.parseLong(words[0]) : Long.MAX_VALUE;
        Ledger ledger = new Ledger();
        long refused = 0;

        for (long entry = 1; entry <= entries; entry++) {
            String country = entry % 25000 == 0 ? "de" : "DE";
            if (!ledger.post(country + "-" + entry % 977, entry))
                refused++;
        }
        System.out.println(entries + " entries, " + refused + " refused");
    }
}
