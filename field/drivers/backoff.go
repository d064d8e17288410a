// Retries an operation that outlasts the interval, and cancels the retries once it succeeds.
package main

import (
	"context"
	_ "net/http/pprof"
	"time"

	"github.com/lestrrat-go/backoff/v2"
)

var scratch []byte

func main() {
	policy := backoff.Constant(backoff.WithInterval(time.Millisecond))
	for {
		ctx, cancel := context.WithCancel(context.Background())
		for retries := policy.Start(ctx); backoff.Continue(retries); {
			time.Sleep(10 * time.Millisecond)
			break
		}
		cancel()
		scratch = make([]byte, 1<<18)
	}
}
