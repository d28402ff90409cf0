package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// Patience is how long anything is waited for. It is far more than a healthy
	// run needs, so that a loaded machine does not fail a test.
	Patience = 90 * time.Second

	pollInterval = 50 * time.Millisecond
)

// Process is a program that the harness started.
type Process struct {
	// LogFile holds its standard output and error.
	LogFile string

	cmd  *exec.Cmd
	done chan struct{}
}

// StartProcess runs a program with its output in a new file in dir.
func StartProcess(dir, program string, env []string, args ...string) (*Process, error) {
	if _, err := os.Stat(program); err != nil {
		return nil, fmt.Errorf("run `make tools build` first: %w", err)
	}
	log, err := os.CreateTemp(dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &Process{LogFile: log.Name(), cmd: exec.Command(program, args...), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Dir, p.cmd.Env = log, log, dir, append(os.Environ(), env...)
	p.cmd.SysProcAttr = childAttributes()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // State has the outcome
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done closes when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// State waits for the process to exit, and says how it did.
func (p *Process) State() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process as kill -9 does.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.done
}

// Stop asks the process to exit, and kills it if it does not.
func (p *Process) Stop() {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(30 * time.Second):
		p.Kill()
	}
}

// Log returns all that the process has written.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.LogFile)
	return string(data)
}

// Tail returns the last lines of the log.
func (p *Process) Tail(lines int) string {
	all := strings.SplitAfter(p.Log(), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "")
}

// Await waits for check to pass, and gives up early if the process exits.
func (p *Process) Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := Until(ctx, check); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, p.Tail(20))
	}
	return nil
}

// Until polls until check returns nil, and otherwise returns its last error.
func Until(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for wait := pollInterval / 4; ; wait = min(2*wait, 4*pollInterval) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		}
	}
}
