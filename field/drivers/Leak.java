import java.nio.ByteBuffer;
import java.util.ArrayList;

public class Leak {
    public static void main(String[] words) throws InterruptedException {
        var kept = new ArrayList<ByteBuffer>();
        for (int count = 0; count < 100; count++)
            kept.add(ByteBuffer.allocateDirect(1 << 20));
        System.out.println("ready");
        Thread.sleep(3_600_000);
        System.out.println(kept.size());
    }
}
