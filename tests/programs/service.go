// A Go service that leaks memory and goroutines beside a steady cache, a round for each line that
// it reads. Built with service_pprof.go, it answers "heap" with the runtime's own report.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"time"
)

var (
	kept   [][]byte
	cache  = make([][]byte, 200)
	never  = make(chan int)
	report = func() {}
)

func block[T any](size int) []T {
	return make([]T, size) // inlined
}

//go:noinline
func remember() {
	kept = append(kept, block[byte](64<<10)) // leak
}

//go:noinline
func refresh(n int) {
	cache[n] = make([]byte, 100<<10) // cache
}

//go:noinline
func await() {
	<-never // waits
}

func touch(data []byte) {
	for at := 0; at < len(data); at += 4096 {
		data[at] = 1
	}
}

func round() {
	for n := range cache {
		remember()
		refresh(n)
		touch(kept[len(kept)-1])
		touch(cache[n])
		go await() // parked
	}
	time.Sleep(20 * time.Millisecond)
	runtime.GC()
}

func main() {
	round()
	fmt.Println("done", runtime.MemProfileRate)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch lines.Text() {
		case "heap":
			report()
		case "round":
			round()
		case "for ever":
			for n := 0; n < 200; n++ {
				round()
				time.Sleep(200 * time.Millisecond)
			}
		}
		fmt.Println("done", runtime.MemProfileRate)
	}
}
