// SPDX-License-Identifier: GPL-2.0

// Runs its arguments as a command three times from goroutines, and then becomes that command.
package main

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
)

func main() {
	var group sync.WaitGroup
	for i := 0; i < 3; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			command := exec.Command(os.Args[1], os.Args[2:]...)
			command.Stdout = os.Stdout
			if err := command.Run(); err != nil {
				panic(err)
			}
		}()
	}
	group.Wait()
	panic(syscall.Exec(os.Args[1], os.Args[1:], os.Environ()))
}
