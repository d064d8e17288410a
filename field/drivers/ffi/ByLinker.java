import static java.lang.foreign.ValueLayout.ADDRESS;

import java.lang.foreign.*;
import java.lang.invoke.MethodHandle;

public class ByLinker {
    static MethodHandle inLibc(String name, FunctionDescriptor type) {
        Linker linker = Linker.nativeLinker();
        return linker.downcallHandle(linker.defaultLookup().findOrThrow(name), type);
    }

    public static void main(String[] arguments) throws Throwable {
        MethodHandle strdup = inLibc("strdup", FunctionDescriptor.of(ADDRESS, ADDRESS));
        MethodHandle free = inLibc("free", FunctionDescriptor.ofVoid(ADDRESS));
        MemorySegment original = Arena.global().allocateFrom("x".repeat(4000));
        MemorySegment[] copies = new MemorySegment[20_000];
        for (int i = 0; i < copies.length; i++)
            copies[i] = (MemorySegment) strdup.invokeExact(original);
        for (MemorySegment copy : copies)
            free.invokeExact(copy);
        System.out.println("done");
    }
}
