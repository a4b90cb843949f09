// Package child runs processes that, on Linux, die with the one that started them, even if
// that is killed or times out.
package child

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// A Process is a program that has been started.
type Process struct {
	process *os.Process
	exited  chan struct{}
	err     error // Set before exited is closed.
}

// Start starts cmd, and collects it when it exits.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = dieWithParent()
	p, started := &Process{exited: make(chan struct{})}, make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.process = cmd.Process
	return p, nil
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.process.Pid }

// Exited returns a channel that is closed once the process has gone.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Wait returns how the process ended, as exec.Cmd's Wait does. It kills one that outlasts timeout.
func (p *Process) Wait(timeout time.Duration) error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(timeout):
		p.Kill()
		return fmt.Errorf("process %d did not exit within %v", p.Pid(), timeout)
	}
}

// Stop sends SIGTERM, and then does as Wait.
func (p *Process) Stop(timeout time.Duration) error {
	if err := p.process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.Wait(timeout)
}

// Kill sends SIGKILL and waits until the process has gone. It may be called again.
func (p *Process) Kill() {
	_ = p.process.Kill() // It fails only if the process has already exited.
	<-p.exited
}

// Pause sends SIGSTOP, and waits until every thread has stopped. The process must not be paused already.
func (p *Process) Pause() error {
	if err := p.process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	_, err := syscall.Wait4(p.Pid(), nil, syscall.WUNTRACED, nil)
	return err
}

// Resume undoes Pause.
func (p *Process) Resume() error { return p.process.Signal(syscall.SIGCONT) }
