// Timed runs the command in its arguments, discards its standard output, and
// prints its wall nanoseconds, CPU nanoseconds and peak resident bytes.
//
// It exists because Linux starts a child's peak at that of its parent. The
// benchmark holds hundreds of megabytes; this process holds about three.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: timed COMMAND [ARG...]")
		os.Exit(2)
	}
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stderr = os.Stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	wall, state := time.Since(start), cmd.ProcessState
	fmt.Printf("%d %d %d\n", wall, state.UserTime()+state.SystemTime(), peak(state))
}
