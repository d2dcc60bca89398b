//go:build !unix

package main

import "os"

// peak is not measured here.
func peak(*os.ProcessState) int { return 0 }
