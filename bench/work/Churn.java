import java.util.HashMap;

public class Churn {
    public static void main(String[] words) throws Exception {
        for (int round = 0; round < 40; round++) {
            var worker = new Thread(() -> {
                var rows = new HashMap<Integer, String>();
                for (int i = 0; i < 200_000; i++) rows.put(i, "row " + i);
            });
            worker.start();
            worker.join();
        }
    }
}
