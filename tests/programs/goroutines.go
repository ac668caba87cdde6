// Goroutines that take turns and outgrow their stacks. Each probe prints its own stack.
package main

import (
	"os"
	"runtime"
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

func main() {
	a, b, done := make(chan int, 1), make(chan int, 1), make(chan int)
	go ping(a, b, done)
	go pong(b, a, done)
	a <- 0
	<-done
	<-done
	probe()
}
