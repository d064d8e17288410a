import java.lang.invoke.MethodHandles;

// Defines classes and drops them. Says "ready" after each round, and waits for a line.
public class Unloading {
    static class Brief {
        void first() {} void second() {} void third() {} void fourth() {} void fifth() {}
        void sixth() {} void seventh() {} void eighth() {} void ninth() {} void tenth() {}
    }

    public static void main(String[] words) throws Exception {
        byte[] code = Unloading.class.getResourceAsStream("Unloading$Brief.class").readAllBytes();
        int count = 24000;
        do {
            for (int i = 1; i <= count; i++) {
                MethodHandles.lookup().defineHiddenClass(code, true);
                if (i % 2000 == 0) System.gc();
            }
            count = 10000;
            System.out.println("ready");
        } while (System.in.read() > 0);
    }
}
