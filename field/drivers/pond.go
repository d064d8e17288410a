// Hands tasks to a pool faster than they start, and waits for each batch. Each has a request.
package main

import (
	_ "net/http/pprof"
	"sync"
	"time"

	"github.com/alitto/pond/v2"
)

var scratch []byte

func main() {
	pool := pond.NewPool(2)
	for {
		var batch sync.WaitGroup
		for n := 0; n < 20; n++ {
			request := make([]byte, 2048) // kept
			batch.Add(1)
			pool.Submit(func() {
				defer batch.Done()
				request[0]++
				time.Sleep(100 * time.Microsecond)
			})
		}
		batch.Wait()
		scratch = make([]byte, 1<<20)
		time.Sleep(10 * time.Millisecond)
	}
}
