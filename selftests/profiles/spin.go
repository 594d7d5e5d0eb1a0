// SPDX-License-Identifier: GPL-2.0
package main

var sink int

//go:noinline
func spin(turns int) {
	for i := 0; i < turns; i++ {
		sink ^= i
	}
}

//go:noinline
func work() {
	for i := 0; i < 100; i++ {
		spin(2000000)
	}
}

func main() {
	work()
}
