import com.sun.jna.*;

public class ByJna {
    public interface Libc extends Library {
        Pointer strdup(String text);
        void free(Pointer block);
    }

    public static void main(String[] arguments) {
        Libc libc = Native.load("libc.so.6", Libc.class);
        Pointer[] copies = new Pointer[20_000];
        for (int i = 0; i < copies.length; i++)
            copies[i] = libc.strdup("x".repeat(4000));
        for (Pointer copy : copies)
            libc.free(copy);
        System.out.println("done");
    }
}
