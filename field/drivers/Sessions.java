import java.util.HashMap;
import java.util.Map;

public class Sessions {
    static final Map<Integer, byte[]> OPEN = new HashMap<>();

    static void logIn(int user) {
        OPEN.put(user, new byte[4096]);
    }

    public static void main(String[] words) throws InterruptedException {
        for (int user = 0;; Thread.sleep(2)) logIn(user++);
    }
}
