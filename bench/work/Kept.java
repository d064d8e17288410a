import java.util.HashMap;

// usage: Kept OBJECTS. Keeps that many. At each line of input it says how long it has been stopped.
public class Kept {
    static final HashMap<String, int[]> ALL = new HashMap<>();
    static volatile long stopped;

    static void tick() {
        for (long last = System.nanoTime(), now; ; last = now) {
            java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
            if ((now = System.nanoTime()) - last > 10_000_000) stopped += now - last;
        }
    }

    public static void main(String[] words) throws Exception {
        // An entry, a string, its bytes and an array.
        for (int n = 0; n < Integer.parseInt(words[0]) / 4; n++) ALL.put("user" + n, new int[4]);
        var ticker = new Thread(Kept::tick);
        ticker.setDaemon(true);
        ticker.start();
        System.out.println("ready");
        while (System.in.read() >= 0) {
            System.out.println(stopped / 1e9);
            stopped = 0;
        }
    }
}
