// SPDX-License-Identifier: GPL-2.0
import java.io.StringReader;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.security.MessageDigest;
import java.time.LocalDate;
import java.util.HexFormat;
import java.util.Scanner;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.xml.parsers.DocumentBuilder;
import javax.xml.parsers.DocumentBuilderFactory;
import org.w3c.dom.Element;
import org.w3c.dom.NodeList;
import org.xml.sax.InputSource;

/**
 * Writes, parses and totals orders, so that nearly all of its hot code is the JDK's own. It prints
 * the digest of a round once it is warm, and again for each line of input.
 */
public class Service {
    static final int WARM_ROUNDS = 30, ORDERS = 100;
    static final Pattern NAME = Pattern.compile("item (\\d+)(?:-([a-f\\d]+))?");

    static String order(int page) {
        return IntStream.rangeClosed(0, page % 7)
            .mapToObj(index -> String.format("<item due='%s' price='%.2f'>item %d-%x</item>",
                                             LocalDate.ofEpochDay(page * 9L + index), page / 8.0,
                                             index, page))
            .collect(Collectors.joining("\n", "<order>", "</order>"));
    }

    static String round(DocumentBuilder parser) throws Exception {
        TreeMap<String, BigDecimal> totals = new TreeMap<>();
        for (int page = 0; page < ORDERS; page++) {
            NodeList items = parser.parse(new InputSource(new StringReader(order(page))))
                .getElementsByTagName("item");
            for (int index = 0; index < items.getLength(); index++) {
                Element item = (Element) items.item(index);
                String key = LocalDate.parse(item.getAttribute("due")).getDayOfWeek()
                    + NAME.matcher(item.getTextContent()).replaceAll("/$1");
                BigDecimal price = new BigDecimal(item.getAttribute("price"));
                totals.merge(key, price.divide(BigDecimal.valueOf(3), RoundingMode.UP),
                             BigDecimal::add);
            }
        }
        return HexFormat.of().formatHex(
            MessageDigest.getInstance("SHA-256").digest(totals.toString().getBytes()));
    }

    public static void main(String[] arguments) throws Exception {
        DocumentBuilder parser = DocumentBuilderFactory.newInstance().newDocumentBuilder();
        for (int count = 0; count < WARM_ROUNDS; count++) {
            round(parser);
        }
        System.out.println(round(parser));
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
            System.out.println(round(parser));
        }
    }
}
