// Hands a pool ten large tasks a second, in batches, so that its first 1,024 places last a while.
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
		for n := 0; n < 5; n++ {
			request := make([]byte, 256<<10) // kept
			batch.Add(1)
			pool.Submit(func() {
				defer batch.Done()
				request[0]++
				time.Sleep(100 * time.Microsecond)
			})
		}
		batch.Wait()
		for n := 0; n < 50; n++ {
			scratch = make([]byte, 1<<20)
			time.Sleep(10 * time.Millisecond)
		}
	}
}
