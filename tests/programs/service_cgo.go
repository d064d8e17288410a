package main

// #include <stdlib.h>
// #include <string.h>
// static void *volatile last;
// static void keep(int size) { last = memset(malloc(size), 1, size); }
import "C"

//go:noinline
func borrow() {
	C.keep(1000000) // native
}

func init() {
	done := make(chan bool)
	go func() {
		for n := 0; n < 5; n++ {
			borrow()
		}
		done <- true
	}()
	<-done
}
