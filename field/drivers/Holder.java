import java.util.HashMap;

public class Holder {
    public static void main(String[] words) throws Exception {
        var rows = new HashMap<Integer, String>();
        for (int i = 0; i < 1_000_000; i++) rows.put(i, "row " + i);
        System.out.println("ready");
        Thread.sleep(600_000);
        System.out.println(rows.size());
    }
}
