import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.Deflater;

// Keeps native memory on four paths, and prints the stack that Java sees on each.
public class Callers {
    static final List<Object> kept = new ArrayList<>();
    static boolean speaks;

    static int noted(int number) {
        if (speaks) {
            var frames = new Throwable().getStackTrace();
            for (int i = 1; i < frames.length; i++)
                System.out.print(frames[i].getClassName() + "." + frames[i].getMethodName() + ":"
                                 + frames[i].getLineNumber() + " ");
            System.out.println();
        }
        return number;
    }

    static void buffer() {
        kept.add(ByteBuffer.allocateDirect(noted(500_000)));
    }

    static void compress() {
        kept.add(new Deflater(noted(6)));
    }

    static native void keep(int size);

    static void both() {
        keep(noted(500_000));
        buffer();
        compress();
    }

    static class Worker extends Thread {
        public void run() {
            buffer();
        }
    }

    public static void main(String[] words) throws Exception {
        System.load(words[0]);
        for (int i = 0; i < 40; i++) {
            speaks = i == 0;
            both();
            var worker = new Worker();
            worker.start();
            worker.join();
        }
        System.out.println("ready");
        System.in.read();
    }
}
