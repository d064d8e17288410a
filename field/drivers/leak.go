package main

import (
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

func main() {
	pprof.Lookup("heap") // or the linker turns sampling off
	for range make([]int, 100) {
		kept = append(kept, make([]byte, 1<<20))
	}
	runtime.GC()
	runtime.GC()
	fmt.Println("ready")
	time.Sleep(time.Hour)
}
