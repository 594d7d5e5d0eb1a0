// SPDX-License-Identifier: GPL-2.0

// Keeps more goroutines busy than it has threads, so that they are preempted at any instruction,
// while stacks grow, panics unwind, the collector runs and the profiler samples. With an argument
// it says when it is busy, and goes on until its input ends.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"sort"
	"sync"
	"sync/atomic"
)

type node struct {
	next  *node
	value int
}

//go:noinline
func mix(a, b int) int { return a*31 ^ b>>3 }

//go:noinline
func deep(n int, list *node) int {
	if n == 0 {
		return list.value
	}
	return mix(deep(n-1, &node{list, n}), n) + greedy(n)
}

//go:noinline
func cramped(n int) int { return n*n + 1 }

// It leaves too little of the stack's reserve for a stub in its callee.
//
//go:nosplit
//go:noinline
func greedy(n int) int {
	var words [75]int
	words[n&63] = n
	return cramped(words[n&31])
}

//go:noinline
func value(list *node) int { return list.value }

//go:noinline
func survive(list *node) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	return value(list)
}

//go:noinline
func round(seed int) int {
	sum := deep(300+seed, leaf(seed)) + survive(nil) + survive(leaf(seed))
	for i := 0; i < 20000; i++ {
		sum = mix(sum, i)
	}
	words := make([]string, 200)
	for i := range words {
		words[i] = fmt.Sprint(mix(sum, i))
	}
	sort.Strings(words)
	return sum + len(words[0])
}

func leaf(seed int) *node { return &node{nil, seed} }

func main() {
	runtime.GOMAXPROCS(2)
	pprof.StartCPUProfile(io.Discard)
	defer pprof.StopCPUProfile()
	var done int32 = 1
	if len(os.Args) > 1 {
		done = 0
		go func() {
			fmt.Println("busy")
			io.Copy(io.Discard, os.Stdin)
			atomic.StoreInt32(&done, 1)
		}()
	}
	results := make([]int, 8)
	var group sync.WaitGroup
	for seed := range results {
		group.Add(1)
		go func(seed int) {
			defer group.Done()
			results[seed] = round(seed)
			for count := 1; count < 20 || atomic.LoadInt32(&done) == 0; count++ {
				if round(seed) != results[seed] {
					panic("a round gave another result")
				}
				if count%8 == seed {
					runtime.GC()
				}
			}
		}(seed)
	}
	group.Wait()
	fmt.Println(results)
}
