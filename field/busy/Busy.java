import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Arrays;
import java.util.stream.IntStream;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/** A pool compresses and expands rows. It prints the same digest for each round. */
class Busy {
    static int work(int seed) {
        ByteArrayOutputStream packed = new ByteArrayOutputStream();
        try {
            try (GZIPOutputStream out = new GZIPOutputStream(packed)) {
                for (int number = 0; number < 300; number++)
                    out.write(String.valueOf(number * seed).repeat(20).getBytes());
            }
            try (GZIPInputStream in = new GZIPInputStream(new ByteArrayInputStream(packed.toByteArray()))) {
                return Arrays.hashCode(in.readAllBytes());
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static void main(String[] words) {
        while (true)
            System.out.println(IntStream.range(1, 9).parallel().map(Busy::work).sum());
    }
}
