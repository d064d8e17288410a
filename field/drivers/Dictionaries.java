// Makes and closes zstd dictionaries that refer to a buffer, at a steady pace.
import com.github.luben.zstd.ZstdDictDecompress;
import java.nio.ByteBuffer;

class Dictionaries {
    public static void main(String[] words) throws Exception {
        ByteBuffer content = ByteBuffer.allocateDirect(1024);
        System.out.println("ready");
        while (true) {
            new ZstdDictDecompress(content, true).close();
            Thread.sleep(20);
        }
    }
}
