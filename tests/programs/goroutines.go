// Goroutines that take turns, outgrow their stacks, panic and are preempted. Each probe prints its own stack.
package main

import (
	"os"
	"runtime"
	"sync/atomic"
)

//go:noinline
func probe() {
	callers := make([]uintptr, 256)
	line := ""
	for _, address := range callers[:runtime.Callers(1, callers)] {
		line = runtime.FuncForPC(address-1).Name() + " " + line
	}
	os.Stdout.WriteString(line + "\n")
}

//go:noinline
func grow(depth int) byte {
	var room [512]byte
	if room[depth] = 1; depth > 0 {
		return grow(depth-1) + room[depth/2]
	}
	probe()
	return 0
}

//go:noinline
func exchange(in, out chan int) {
	out <- 1 + <-in
	runtime.Gosched()
}

func ping(in, out, done chan int) {
	for i := 0; i < 5; i++ {
		exchange(in, out)
		probe()
	}
	grow(40)
	done <- 0
}

func pong(in, out, done chan int) {
	for i := 0; i < 5; i++ {
		exchange(in, out)
		grow(i)
	}
	done <- 0
}

//go:noinline
func fail(nowhere *int) { *nowhere = 1 }

//go:noinline
func survive() {
	defer func() { recover() }()
	fail(nil)
}

var spinning, stop int32

//go:noinline
func stopped() bool { return atomic.LoadInt32(&stop) != 0 }

// The callee is too small to check for preemption, so only a signal can stop this loop.
//
//go:noinline
func spin(stopped func() bool) {
	atomic.StoreInt32(&spinning, 1)
	for !stopped() {
	}
}

func spinner(done chan int) {
	spin(stopped)
	probe()
	done <- 0
}

func main() {
	a, b, done := make(chan int, 1), make(chan int, 1), make(chan int)
	go ping(a, b, done)
	go pong(b, a, done)
	a <- 0
	<-done
	<-done
	survive()
	probe()
	go spinner(done)
	for atomic.LoadInt32(&spinning) == 0 {
		runtime.Gosched()
	}
	runtime.GC()
	atomic.StoreInt32(&stop, 1)
	<-done
	probe()
}
