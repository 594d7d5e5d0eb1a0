// SPDX-License-Identifier: GPL-2.0

// Calls each function CALLS times, with arguments that test_go.py knows.
package main

import (
	"errors"
	"os"
)

const CALLS = 25

type point struct {
	x, y int16
	tag  string
}

type meter struct{ total int64 }

type box[T any] struct{ item T }

var sink int

//go:noinline
func mixed(count int32, name string, ratio float64, fresh bool, small uint8) int {
	return int(count) + len(name) + int(ratio) + int(small)
}

//go:noinline
func structure(p point, scale float32, after int) point {
	return point{p.y, p.x, p.tag[after:]}
}

//go:noinline
func spilled(a, b, c, d, e, f, g, h int, text string, last int, over int8) int {
	return a + b + c + d + e + f + g + h + len(text) + last + int(over)
}

//go:noinline
func arrays(pair [2]int32, one [1]int, after int) [3]int64 {
	return [3]int64{int64(pair[0]), int64(one[0]), int64(after)}
}

//go:noinline
func references(items []int, table map[int]int, action func(), value any, after int) int {
	return len(items) + after
}

//go:noinline
func blanks(_ int, kept int, _ string, last int) int { return kept + last }

//go:noinline
func unnamed(int, string) int { return 9 }

//go:noinline
func divide(a, b int) (quotient int, rest int, err error) {
	if b == 0 {
		return 0, 0, errors.New("by zero")
	}
	return a / b, a % b, nil
}

//go:noinline
func deferring(n int) (_ int, doubled int) {
	defer func() { sink++ }()
	return n + 1, 2 * n
}

//go:noinline
func pair(n int) (string, float64) {
	if n > 3 {
		return "many", 1.5
	}
	return "few", 0.5
}

//go:noinline
func (m *meter) add(amount int64) { m.total += amount }

//go:noinline
func (p point) sum(extra int) int { return int(p.x+p.y) + extra }

//go:noinline
func least[T int | float64](a, b T) T {
	if a < b {
		return a
	}
	return b
}

//go:noinline
func (b *box[T]) put(item T, times int) { b.item = item; sink += times }

// The compiler inlines the direct calls, and keeps a copy for the indirect one.
func twice(_ int, n int, unused int) int { return n + n + sink }

func onlyInlined(n int) int { return n ^ sink }

var indirect = twice

var summer interface{ sum(int) int } = &point{1, 2, ""}

//go:noinline
func spin(rounds int) {
	for i := 0; i < rounds; i++ {
		sink = sink*31 + i
	}
}

func main() {
	m, b := &meter{}, &box[string]{}
	for i := 0; i < CALLS; i++ {
		mixed(-7, "oolong", 2.5, true, 200)
		structure(point{-1, 2, "north"}, 0.25, 1)
		spilled(1, 2, 3, 4, 5, 6, 7, 8, "stack", 9, -10)
		arrays([2]int32{1, 2}, [1]int{3}, 4)
		references(make([]int, 2, 5), nil, nil, nil, 6)
		blanks(1, 2, "three", 4)
		unnamed(1, "two")
		divide(17, 5)
		deferring(30)
		pair(4)
		m.add(12)
		summer.sum(5)
		least(3, 4)
		least(1.5, 0.5)
		b.put("lid", 2)
		sink += twice(0, i, 0) + indirect(1, 21, 3) + onlyInlined(i)
	}
	if len(os.Args) > 1 {
		spin(200000000)
	}
}
