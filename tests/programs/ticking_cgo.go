// Wakes often, so that a thread of it comes to a point where it can be borrowed.
package main

// #include <stdlib.h>
import "C"
import (
	"fmt"
	_ "net/http/pprof"
	"time"
)

func main() {
	fmt.Println("done 0")
	for range time.Tick(5 * time.Millisecond) {
		C.free(C.malloc(100))
	}
}
