import java.nio.ByteBuffer;
import java.util.zip.Deflater;
import javax.tools.ToolProvider;

// Runs javac on this file, while daemon threads use native memory, start threads and children, and
// force collections, right through the shutdown.
public class Compilers {
    static void churn() {
        for (int i = 1;; i++)
            try {
                var thread = new Thread(() -> ByteBuffer.allocateDirect(1000));
                thread.start();
                new Deflater().end();
                if (i % 50 == 0) new ProcessBuilder("true").start().waitFor();
                if (i % 200 == 0) System.gc();
                Thread.sleep(20);
            } catch (Exception error) {
                throw new RuntimeException(error);
            }
    }

    public static void main(String[] words) throws Exception {
        for (int i = 0; i < 2; i++) {
            var thread = new Thread(Compilers::churn);
            thread.setDaemon(true);
            thread.start();
        }
        System.exit(ToolProvider.getSystemJavaCompiler().run(null, null, null, "-d", ".", words[0]));
    }
}
