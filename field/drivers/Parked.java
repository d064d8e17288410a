import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

// A virtual thread keeps direct buffers, before and after it has been parked.
public class Parked {
    static final List<Object> kept = new ArrayList<>();

    static void keep(int milliseconds) throws InterruptedException {
        if (milliseconds > 0) Thread.sleep(milliseconds);
        kept.add(ByteBuffer.allocateDirect(1_000_000));
    }

    static void serve(int milliseconds) throws InterruptedException {
        keep(milliseconds);
    }

    static void loop() {
        try {
            for (int i = 0; i < 20; i++) serve(i);
        } catch (InterruptedException error) {
            throw new RuntimeException(error);
        }
    }

    public static void main(String[] words) throws Exception {
        Thread.ofVirtual().start(Parked::loop).join();
    }
}
