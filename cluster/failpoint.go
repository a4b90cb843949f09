//go:build !failpoints

package cluster

// failpoint does nothing in a released binary.
func failpoint(string) {}
