//go:build !linux

package child

import "syscall"

// dieWithParent asks for nothing, as only Linux has a parent-death signal.
func dieWithParent() *syscall.SysProcAttr { return nil }
