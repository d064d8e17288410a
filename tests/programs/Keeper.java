import java.nio.ByteBuffer;
import java.util.*;

// Leaks for as many steps as each line of its input says, then says "ready".
public class Keeper {
    interface Limits { int LOW = 1, HIGH = 2; }
    static class Base { static int unused; int other; }
    // Its fields' numbers are shifted by those of its interface and its superclass.
    static class Orders extends Base implements Limits {
        static final Map<Object, String> WATCHED = new WeakHashMap<>();
        static final List<Object> ALL = new ArrayList<>();
    }

    // Only a local variable leads to these two, and the field is a superclass's.
    static class Store { int version; final List<Object> kept = new ArrayList<>(); }
    static class Shelf extends Store implements Limits { Shop shop; }
    static class Shop { final Shelf shelf = new Shelf(); }
    static class Item { final Object bytes = new byte[20000]; } // too many to be holders

    static final ThreadLocal<List<Object>> CONTEXT = ThreadLocal.withInitial(ArrayList::new);
    static final Object[] CACHE = new Object[40], BUFFERS = new Object[10];

    static Object order() { return new byte[20000]; }
    static Object context() { return new byte[20000]; }
    static Object local() { return new byte[20000]; }
    static Object cached() { return new byte[40000]; }
    static Object buffer() { return ByteBuffer.allocateDirect(40000); }

    public static void main(String[] words) throws Exception {
        List<Object> locals = new ArrayList<>();
        Shop shop = new Shop();
        shop.shelf.shop = shop;
        Thread.currentThread().setName("worker-17");
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextInt();) {
            for (int n = input.nextInt(); n > 0; n--, Thread.sleep(4)) {
                Orders.ALL.add(order());
                Object kept = context();
                CONTEXT.get().add(kept);
                Orders.WATCHED.put(kept, "");
                locals.add(local());
                shop.shelf.kept.add(new Item());
                CACHE[n % CACHE.length] = cached();
                BUFFERS[n % BUFFERS.length] = buffer();
            }
            System.out.println("ready");
        }
    }
}
