// Package e2e tests the example programs as real processes, against in-process
// servers and Google's emulators.
package e2e
