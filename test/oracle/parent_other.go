//go:build !linux

package oracle

import "syscall"

// dieWithParent asks for nothing, as only Linux has a parent-death signal.
func dieWithParent() *syscall.SysProcAttr { return nil }
