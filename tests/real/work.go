// Go turns a segmentation fault into a panic, in a handler that it installs after ours.
package main

// #include <stdlib.h>
// #include <string.h>
// static int fill(int size) { char *p = memset(malloc(size), 1, size); int n = p[size - 1]; free(p); return n; }
import "C"
import "fmt"

func faults() (caught bool) {
	defer func() { caught = recover() != nil }()
	var nothing *int
	return *nothing > 0
}

func main() {
	results := make(chan int)
	for worker := 0; worker < 4; worker++ {
		go func() {
			sum := 0
			for size := 1; size < 2000; size++ {
				sum += int(C.fill(C.int(size)))
			}
			results <- sum
		}()
	}
	fmt.Println(<-results+<-results+<-results+<-results, faults())
}
