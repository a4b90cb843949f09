package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"github.com/flotilla-kv/flotilla/node"
	"github.com/flotilla-kv/flotilla/persistence"
)

// damageVariable tells the program what damage it found before it replaced itself.
const damageVariable = "FLOTILLA_DAMAGE"

// Only the first thread has what a parent set for the process, such as a signal for its own
// death, and an exec keeps only the thread that calls it.
func init() { runtime.LockOSThread() }

// runNode runs a node. If that finds damage, the program starts again in the same process: it is
// the one sure way to end at once all that was serving or voting from the data.
func runNode(ctx context.Context, cfg node.Config) error {
	cfg.Damage = os.Getenv(damageVariable)
	damage := node.Run(ctx, cfg)
	if !errors.Is(damage, persistence.ErrDamaged) || ctx.Err() != nil {
		return damage
	}
	program, err := os.Executable()
	if err == nil {
		err = os.Setenv(damageVariable, printable(damage.Error()))
	}
	if err == nil {
		err = syscall.Exec(program, os.Args, os.Environ())
	}
	return fmt.Errorf("%w; cannot restart to rebuild: %w", damage, err)
}
