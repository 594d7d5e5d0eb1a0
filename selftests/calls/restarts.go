// SPDX-License-Identifier: GPL-2.0

// Calls functions that the runtime starts again, as it grows their stacks and preempts them.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
)

var smallCalls, largeCalls, methodCalls int64

//go:noinline
func small(depth int) int {
	atomic.AddInt64(&smallCalls, 1)
	if depth == 0 {
		return large()
	}
	return small(depth-1) + 1
}

//go:noinline
func large() int {
	var ballast [4096]int
	atomic.AddInt64(&largeCalls, 1)
	runtime.KeepAlive(&ballast)
	return ballast[0]
}

type Meter struct{ first, second int }

// A call through an interface goes through a wrapper that takes a pointer.
//
//go:noinline
func (meter Meter) Read() int {
	atomic.AddInt64(&methodCalls, 1)
	return meter.first
}

var reader interface{ Read() int } = Meter{}

func main() {
	var group sync.WaitGroup
	for task := 0; task < 8; task++ {
		group.Add(1)
		go func() {
			small(200)
			Meter{}.Read()
			reader.Read()
			group.Done()
		}()
		runtime.GC()
	}
	group.Wait()
	fmt.Printf("main.small %d\nlarge %d\nmain.Meter.Read %d\n", smallCalls, largeCalls, methodCalls)
}
