// SPDX-License-Identifier: GPL-2.0

// Recurses in new goroutines, whose stacks are moved as they grow and are walked by the
// collector. It prints what timed.cpp does.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"time"
)

func timeCall(depth int) {
	start := time.Now()
	inside := descend(depth)
	fmt.Printf("main.descend %d %d\n", inside, time.Since(start))
}

//go:noinline
func descend(depth int) time.Duration {
	start := time.Now()
	var ballast [128]int
	if depth == 0 {
		runtime.GC()
	} else {
		runtime.Gosched()
		timeCall(depth - 1)
	}
	runtime.KeepAlive(&ballast)
	return time.Since(start)
}

//go:noinline
func recovers(fails bool) {
	defer func() { recover() }()
	if fails {
		panic("as planned")
	}
}

func main() {
	for n := 0; n < 10; n++ {
		recovers(n%2 == 0)
	}
	var group sync.WaitGroup
	for task := 0; task < 4; task++ {
		group.Add(1)
		go func() {
			timeCall(49)
			group.Done()
		}()
	}
	group.Wait()
}
