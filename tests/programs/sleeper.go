// A goroutine that sleeps and waits with timeouts, while another keeps their only thread busy.

package main

import (
	"runtime"
	"time"
)

const nap = 40 * time.Millisecond

var sink int

//go:noinline
func mark() { sink++ }

func main() {
	runtime.GOMAXPROCS(1)
	answer := make(chan bool)
	go func() {
		for {
			for i := 0; i < 100000; i++ {
				sink += i
			}
			select {
			case answer <- true:
			default:
				runtime.Gosched()
			}
		}
	}()
	mark()
	time.Sleep(nap)
	mark()
	<-time.After(nap)
	mark()
	select {
	case <-answer:
	case <-time.After(2 * time.Hour):
	}
	mark()
}
