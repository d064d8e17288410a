package main

import (
	"os"
	"runtime/pprof"
)

func init() {
	report = func() { pprof.Lookup("heap").WriteTo(os.Stdout, 1) }
}
