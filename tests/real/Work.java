// The JVM takes segmentation faults of its own, for null checks and safepoints.
import java.util.ArrayList;
import java.util.zip.Deflater;

public class Work {
    static int length(String text) {
        try {
            return text.length();
        } catch (NullPointerException expected) {
            return -1;
        }
    }

    public static void main(String[] arguments) {
        long sum = 0;
        var kept = new ArrayList<byte[]>();
        for (int i = 0; i < 300000; i++) {
            sum += length(i % 50000 == 49999 ? null : "abc");
            if (i % 1000 == 0) {
                kept.add(new byte[100000]);
                new Deflater().end();
            }
        }
        System.gc();
        System.out.println(sum + " " + kept.size());
    }
}
